//===- Tool.cpp - What the programs share ---------------------------------===//

#include "Tool.h"

#include "gg/Compiler/Files.h"
#include "gg/Compiler/Parse.h"
#include "gg/Compiler/Warnings.h"

#include "llvm/Support/raw_ostream.h"

#include <unistd.h>

using namespace gg;

void gg::printVersion(llvm::raw_ostream &out) { out << "gg " << ggVersion() << "\n"; }

Result<std::string> gg::readInput(const std::string &path, size_t limit) {
  return path == "-" ? readAll(STDIN_FILENO, limit) : readFile(path, limit);
}

void CommonFlags::parse(int argc, char **argv, llvm::StringRef overview) {
  llvm::cl::SetVersionPrinter(printVersion);
  llvm::cl::HideUnrelatedOptions(category);
  llvm::cl::ParseCommandLineOptions(argc, argv, overview);
}

Result<CompileRequest> CommonFlags::read() {
  CompileRequest request;
  if (targetFlag.getNumOccurrences()) {
    Result<const Target *> target = targetNamed(targetFlag);
    if (target.failed())
      return target.status();
    request.target = *target;
  }
  const bool piped = fileFlag == "-";
  Result<std::string> contents = readInput(fileFlag, kMaxSourceBytes);
  GG_TRY(contents.status());
  name = piped ? "<stdin>" : fileFlag.getValue();
  contents = asText({*contents, {}, name});
  GG_TRY(contents.status());
  text = std::move(*contents);
  entry = entryFlag;
  request.source = {text, entry, name};
  request.pipeline.elidePadding = !keepPaddingFlag;
  return request;
}

int gg::runTool(llvm::StringRef name, llvm::function_ref<Status()> body) {
  Status status;
  try {
    status = body();
  } catch (const std::bad_alloc &) {
    status = {GG_INTERNAL, "out of memory"};
  }
  llvm::outs().flush();
  while (const std::optional<std::string> warning = takeWarning())
    llvm::errs() << name << ": warning: " << *warning << "\n";
  if (!status.failed())
    return EXIT_SUCCESS;
  if (status.message.empty())
    return EXIT_FAILURE;
  // Diagnostics begin with their place in the file.
  if (!llvm::StringRef(status.message).split('\n').first.contains("error: "))
    llvm::errs() << name << ": error: ";
  llvm::errs() << status.message << "\n";
  return EXIT_FAILURE;
}
