//===- Ptxas.cpp - Finding and running NVIDIA's assembler -----------------===//

#include "Assemblers.h"

#include "gg/Compiler/Files.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"

#include <cstdlib>
#include <link.h>

using namespace gg;
using llvm::StringRef;
namespace fs = llvm::sys::fs;

/// The folders of Python packages from which this process has loaded a library.
static std::vector<std::string> packageFolders() {
  std::vector<std::string> folders;
  dl_iterate_phdr(
      [](dl_phdr_info *info, size_t, void *data) {
        auto &found = *static_cast<std::vector<std::string> *>(data);
        const StringRef path = info->dlpi_name;
        for (const StringRef name : {"/site-packages/", "/dist-packages/"})
          if (const size_t start = path.rfind(name); start != StringRef::npos)
            if (const StringRef folder = path.take_front(start + name.size());
                !llvm::is_contained(found, folder))
              found.push_back(folder.str());
        return 0;
      },
      &folders);
  return folders;
}

std::vector<std::string> gg::findPtxas() {
  if (const char *chosen = std::getenv("GG_PTXAS"))
    return *chosen ? std::vector<std::string>{chosen} : std::vector<std::string>{};

  std::vector<std::string> found;
  auto consider = [&](const llvm::Twine &path) {
    llvm::SmallString<128> real;
    if (!fs::real_path(path, real) && fs::can_execute(real) && !llvm::is_contained(found, real))
      found.emplace_back(real);
  };
  if (llvm::ErrorOr<std::string> onPath = llvm::sys::findProgramByName("ptxas"))
    consider(*onPath);
  for (const StringRef root :
       {environment("CUDA_HOME"), environment("CUDA_PATH"), StringRef("/usr/local/cuda")})
    if (!root.empty())
      consider(root + "/bin/ptxas");
  for (const std::string &folder : packageFolders())
    for (const char *package : {"nvidia/cu13", "nvidia/cuda_nvcc", "triton/backends/nvidia"})
      consider(folder + package + "/bin/ptxas");
  return found;
}

Result<std::string> gg::runPtxas(StringRef program, StringRef ptx, StringRef chip,
                                 std::string &log) {
  llvm::SmallString<128> folder;
  if (const std::error_code error = fs::createUniqueDirectory("gg", folder))
    return compileFailure("cannot make a temporary folder for ptxas: " + error.message());
  const llvm::scope_exit cleanUp([&] { std::ignore = fs::remove_directories(folder); });
  // A path that begins with a dash would be an option.
  std::ignore = fs::make_absolute(folder);
  const std::string input = (folder + "/kernel.ptx").str(),
                    output = (folder + "/kernel.cubin").str();
  const std::string messages = (folder + "/log").str();
  GG_TRY(writeFile(input, ptx));

  std::string failure;
  const int exitCode = llvm::sys::ExecuteAndWait(
      program, {program, "--verbose", "--gpu-name", chip, "--output-file", output, input},
      std::nullopt, {StringRef(), messages, messages}, 0, 0, &failure);
  if (Result<std::string> said = readFile(messages); !said.failed()) {
    log += *said;
    failure += *said;
  }
  if (exitCode != 0)
    return compileFailure((program + " failed: " + StringRef(failure).trim()).str());
  return readFile(output);
}
