//===- Tool.h - What the programs share -------------------------*- C++ -*-===//
//
// The programs' code is in libgg, so that LLVM is installed once. These are not public.
//
//===----------------------------------------------------------------------===//

#ifndef GG_TOOLS_TOOL_H
#define GG_TOOLS_TOOL_H

#include "gg/Compiler/Compiler.h"

#include "llvm/Support/CommandLine.h"

extern "C" {
GG_API int ggToolOpt(int argc, char **argv);
GG_API int ggToolCompile(int argc, char **argv);
GG_API int ggToolRun(int argc, char **argv);
}

namespace gg {

/// The flags that gg-compile and gg-run both have. lld resets every flag, so `read` copies these,
/// and a program must copy its own before it compiles.
class CommonFlags {
public:
  llvm::cl::OptionCategory category{"Options"};

  /// Parses the command line, with every flag that has been put in `category`.
  void parse(int argc, char **argv, llvm::StringRef overview);

  /// The text lasts as long as this does. The target is null if the flag is absent.
  Result<CompileRequest> read();

private:
  llvm::cl::opt<std::string> fileFlag{llvm::cl::Positional, llvm::cl::Required,
                                      llvm::cl::desc("<file.mlir>"), llvm::cl::cat(category)};
  llvm::cl::opt<std::string> targetFlag{
      "target", llvm::cl::desc("The target (default: that of the first GPU, else cpu)"),
      llvm::cl::cat(category)};
  llvm::cl::opt<std::string> entryFlag{"entry",
                                       llvm::cl::desc("The function to take, if there are several"),
                                       llvm::cl::cat(category)};
  llvm::cl::opt<bool> keepPaddingFlag{
      "no-elide-padding", llvm::cl::desc("Switch padding elision off"), llvm::cl::cat(category)};

  std::string text, name, entry;
};

/// A file, or standard input for "-". It stops soon after `limit` bytes.
Result<std::string> readInput(const std::string &path, size_t limit);

void printVersion(llvm::raw_ostream &out);

/// Runs a program, prints its warnings and its failure, and returns its exit code. A failure with
/// no message has been printed already.
int runTool(llvm::StringRef name, llvm::function_ref<Status()> body);

} // namespace gg

#endif // GG_TOOLS_TOOL_H
