//===- Linker.cpp - lld, in this process ----------------------------------===//

#include "Assemblers.h"

#include "gg/Compiler/Files.h"
#include "gg/Compiler/Isolation.h"
#include "gg/Runtime/MemoryFile.h"

#include "lld/Common/Driver.h"
#include "llvm/Plugins/PassPlugin.h"
#include "llvm/Support/Errno.h"

#include <fcntl.h>
#include <future>
#include <unistd.h>

LLD_HAS_DRIVER(elf)

/// CMakeLists.txt puts this in the place of the back ends that are left out.
extern "C" void skipBackEnd() {}

// lld asks each of LLVM's built-in plug-ins for passes when it links bitcode, which gg never does.
#define HANDLE_EXTENSION(name)                                                                     \
  [[gnu::weak]] llvm::PassPluginLibraryInfo get##name##PluginInfo() {                              \
    return {LLVM_PLUGIN_API_VERSION, #name, "", [](llvm::PassBuilder &) {}};                       \
  }
#include "llvm/Support/Extension.def"

using namespace gg;

Result<std::string> gg::linkSharedObject(llvm::StringRef object, bool allowUndefined) {
  Result<std::unique_ptr<MemoryFile>> file = MemoryFile::create(object);
  if (file.failed())
    return file.status();
  const std::string input = (*file)->path();
  Result<std::string> output = Status();
  GG_TRY(isolate(LlvmAccess::Exclusive, [&] {
    // To write a file, lld needs a folder and installs signal handlers. For a pipe it does not.
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
      return Status{GG_INTERNAL, "cannot make a pipe for the linker: " + llvm::sys::StrError()};
    std::future<Result<std::string>> reader =
        std::async(std::launch::async, readAll, ends[0], SIZE_MAX);
    const std::string path = "/proc/self/fd/" + std::to_string(ends[1]);
    std::string messages;
    llvm::raw_string_ostream stream(messages);
    const lld::Result result =
        lld::lldMain({"ld.lld", "-shared", "--threads=1", "--error-limit=0", "-z",
                      allowUndefined ? "undefs" : "defs", "-o", path.c_str(), input.c_str()},
                     stream, stream, {{lld::Gnu, lld::elf::link}});
    close(ends[1]);
    output = reader.get();
    close(ends[0]);
    return result.retCode == 0 ? Status() : compileFailure("cannot link the kernel: " + messages);
  }));
  return output;
}
