//===- gg-compile.cpp - The compiler, ahead of time -----------------------===//

#include "../Tool.h"
#include "gg/Compiler/Files.h"
#include "gg/Runtime/Gpu.h"
#include "gg/Target/Target.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/raw_ostream.h"

using namespace gg;
namespace cl = llvm::cl;
namespace fs = llvm::sys::fs;

namespace {

/// A file that is written under another name, and takes its own only when every output is whole.
class PendingFile {
public:
  explicit PendingFile(std::string path) : path(std::move(path)) {}
  PendingFile(const PendingFile &) = delete;
  PendingFile &operator=(const PendingFile &) = delete;
  ~PendingFile() {
    if (!temporary.empty())
      std::ignore = fs::remove(temporary);
  }

  Status write(llvm::StringRef contents) {
    if (fs::is_directory(path))
      return failure("it is a folder");
    // A rename would replace a symbolic link, and leave its file as it was.
    if (fs::real_path(path, destination))
      destination = path;
    llvm::SmallString<16> suffix;
    fs::createUniquePath(".%%%%%%%%", suffix, /*MakeAbsolute=*/false);
    const std::string name = (destination + suffix).str();
    int descriptor = -1;
    if (const std::error_code error = fs::openFileForWrite(name, descriptor, fs::CD_CreateNew))
      return failure(error.message());
    temporary = name;
    const Status status = writeAndClose(descriptor, contents);
    return status.failed() ? failure(status.message) : Status();
  }

  Status commit() {
    if (const std::error_code error = fs::rename(temporary, destination))
      return failure(error.message());
    temporary.clear();
    return {};
  }

private:
  Status failure(const std::string &why) const {
    return invalidArgument("cannot write '" + path + "': " + why);
  }

  std::string path, temporary;
  llvm::SmallString<128> destination;
};

Status writeOutputs(const std::string &path, const Artifact &artifact) {
  if (path == "-") {
    llvm::outs() << artifact.code;
    return {};
  }
  // A device or a pipe has no place beside it for a plan.
  if (bool special = false; !fs::is_other(path, special) && special)
    return writeFile(path, artifact.code);
  PendingFile code(path), plan(path + ".json");
  GG_TRY(code.write(artifact.code));
  GG_TRY(plan.write(artifact.plan + "\n"));
  GG_TRY(code.commit());
  return plan.commit();
}

Status compileFile(CompileRequest request, const std::string &path, bool verbose) {
  if (path == "-" && request.output == Output::Binary)
    return invalidArgument("a binary and its plan need a file; name it with -o");
  for (const std::string &output : {path, path + ".json"})
    if (path != "-" && fs::is_regular_file(output) &&
        fs::equivalent(output,
                       request.source.name == "<stdin>" ? "/dev/stdin" : request.source.name))
      return invalidArgument("'" + output + "' is the input, and would be overwritten");
  if (!request.target) {
    Result<const Target *> target = targetOf(defaultDevice());
    if (target.failed())
      return target.status();
    request.target = *target;
  }
  Result<Artifact> artifact = compile(request);
  if (artifact.failed())
    return artifact.status();
  if (verbose)
    llvm::errs() << artifact->log;
  return writeOutputs(path, *artifact);
}

} // namespace

int ggToolCompile(int argc, char **argv) {
  CommonFlags common;
  cl::opt<Output> emit(
      "emit", cl::desc("What to write (default: binary)"), cl::init(Output::Binary),
      cl::values(clEnumValN(Output::LLVM, "llvm", "Optimised LLVM IR"),
                 clEnumValN(Output::Assembly, "asm", "PTX, or the target's assembly"),
                 clEnumValN(Output::Binary, "binary", "A cubin, an hsaco or a shared object")),
      cl::cat(common.category));
  cl::opt<std::string> output("o", cl::desc("The output; its launch plan goes to <file>.json"),
                              cl::value_desc("file"), cl::init("-"), cl::cat(common.category));
  cl::opt<std::string> processor(
      "cpu", cl::desc("Compile for the CPU, and for this one, such as x86-64-v3 (default: native)"),
      cl::value_desc("name"), cl::init("native"), cl::cat(common.category));
  cl::opt<bool> verbose("v", cl::desc("Print what ptxas says"), cl::cat(common.category));
  common.parse(argc, argv, "Compiles a grouped_mm function. It needs no GPU.\n");

  return runTool("gg-compile", [&] {
    Result<CompileRequest> request = common.read();
    if (request.failed())
      return request.status();
    request->output = emit;
    request->processor = processor;
    if (processor.getNumOccurrences()) {
      if (request->target && request->target->backend != Backend::CPU)
        return invalidArgument("--cpu needs --target=cpu");
      request->target = findTarget("cpu");
    }
    return compileFile(*request, std::string(output), verbose);
  });
}
