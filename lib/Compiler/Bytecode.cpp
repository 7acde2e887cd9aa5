//===- Bytecode.cpp - Reading bytecode that may be damaged ----------------===//
//
// MLIR's reader trusts its input, and one wrong byte can make it corrupt the heap. So a child
// process reads it and prints it, and the text is then held to the limits like any other.
//
//===----------------------------------------------------------------------===//

#include "gg/Compiler/Files.h"
#include "gg/Compiler/Parse.h"
#include "gg/Runtime/MemoryFile.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/OperationSupport.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/MemoryBufferRef.h"

#include <csignal>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

using namespace gg;
using namespace mlir;

namespace {

constexpr unsigned kSecondsToRead = 10;
/// A child that comes to its end says so in its last byte. A host may hide its exit status.
constexpr char kRead = 'R', kRefused = 'X';

/// A crash runs none of the host's handlers, prints nothing and leaves no core.
void detachFromHost() {
  for (int number = 1; number < NSIG; ++number)
    (void)std::signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
  llvm::remove_fatal_error_handler();
  llvm::install_fatal_error_handler([](void *, const char *, bool) { _exit(1); });
  prctl(PR_SET_DUMPABLE, 0);
  close(STDERR_FILENO);
  const rlimit size = {2 * kMaxSourceBytes, 2 * kMaxSourceBytes};
  setrlimit(RLIMIT_FSIZE, &size);
  alarm(kSecondsToRead);
}

// NOLINTNEXTLINE(bugprone-exception-escape): none may unwind into the host's frames.
[[noreturn]] void printAndExit(const Source &source, function_ref<void(MLIRContext &)> prepare,
                               raw_ostream &out) noexcept {
  detachFromHost();
  DialectRegistry dialects;
  registerDialects(dialects);
  MLIRContext context(dialects, MLIRContext::Threading::DISABLED);
  if (prepare)
    prepare(context);
  const ScopedDiagnosticHandler handler(&context, [&](Diagnostic &error) { out << error << '\n'; });
  Block block;
  const bool read =
      succeeded(readBytecodeFile({source.text, source.name}, &block, ParserConfig(&context)));
  if (read)
    for (Operation &op : llvm::make_early_inc_range(block)) {
      op.remove(); // Only an op that stands alone prints its aliases and resources.
      op.print(out, OpPrintingFlags().enableDebugInfo());
    }
  out << (read ? kRead : kRefused);
  out.flush();
  _exit(0);
}

} // namespace

Result<std::string> gg::asText(const Source &source, function_ref<void(MLIRContext &)> prepare) {
  if (!isBytecode({source.text, source.name}) || source.text.size() > kMaxSourceBytes)
    return source.text.str();
  Result<std::unique_ptr<MemoryFile>> file = MemoryFile::create({});
  GG_TRY(file.status());
  std::error_code error;
  llvm::raw_fd_ostream out((*file)->path(), error);
  const pid_t child = error ? -1 : fork();
  if (child < 0)
    return Status{GG_INTERNAL, "cannot start a process to read bytecode: " +
                                   (error ? error.message() : llvm::sys::StrError())};
  if (child == 0)
    printAndExit(source, prepare, out);
  llvm::sys::RetryAfterSignal(-1, waitpid, child, nullptr, 0);

  Result<std::string> printed = readFile((*file)->path());
  GG_TRY(printed.status());
  StringRef text = *printed;
  // A text that is too long is for checkLimits to refuse.
  if (text.size() > kMaxSourceBytes + 1 || text.consume_back({&kRead, 1}))
    return text.str();
  const std::string cause =
      text.consume_back({&kRefused, 1}) ? text.rtrim().str() : "it is damaged";
  return compileFailure(source.name.str() + ": error: cannot read the bytecode: " + cause);
}
