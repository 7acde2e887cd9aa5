//===- Isolation.cpp - Keeping LLVM from harming its host -----------------===//

#include "gg/Compiler/Isolation.h"

#include "llvm/Support/CommandLine.h"
#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/TargetSelect.h"

#include <csetjmp>
#include <mutex>
#include <pthread.h>

using namespace gg;

namespace {

/// Room for MLIR to recurse once for each byte of the longest text. Only what is touched costs.
constexpr size_t kStackBytes = size_t(512) << 20;

// Writers go first, or a steady flow of compiles would hold up a link or a fork for ever.
pthread_rwlock_t llvmLock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

[[maybe_unused]] const int forkHandlers = pthread_atfork(
    [] { pthread_rwlock_wrlock(&llvmLock); }, [] { pthread_rwlock_unlock(&llvmLock); },
    [] { llvmLock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP; });

struct Job {
  llvm::function_ref<Status()> work;
  Status status;
  std::jmp_buf escape;
};
thread_local Job *currentJob = nullptr;

/// If this returns, LLVM ends the process. CrashRecoveryContext would do the same jump, but only
/// after taking over the host's signal handlers.
void escapeFromFatalError(void *, const char *reason, bool) {
  if (!currentJob)
    return;
  currentJob->status = {GG_INTERNAL, std::string("internal error in LLVM: ") + reason};
  std::longjmp(currentJob->escape, 1); // NOLINT(cert-err52-cpp): LLVM has no exceptions.
}

void *runJob(void *job) {
  currentJob = static_cast<Job *>(job);
  try {
    if (setjmp(currentJob->escape) == 0) // NOLINT(cert-err52-cpp)
      currentJob->status = currentJob->work();
  } catch (const std::exception &error) {
    currentJob->status = {GG_INTERNAL, std::string("internal error: ") + error.what()};
  }
  return nullptr;
}

/// NVPTX has no other way to ask for 32-bit pointers to shared memory.
void setLlvmOptions() {
  llvm::cl::Option *option = llvm::cl::getRegisteredOptions().lookup("nvptx-short-ptr");
  static_cast<llvm::cl::opt<bool> *>(option)->setValue(true);
}

void initializeLlvm() {
  llvm::install_fatal_error_handler(escapeFromFatalError);
  llvm::install_bad_alloc_error_handler(escapeFromFatalError);
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  llvm::InitializeNativeTargetAsmParser();
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
  LLVMInitializeAMDGPUTargetInfo();
  LLVMInitializeAMDGPUTarget();
  LLVMInitializeAMDGPUTargetMC();
  LLVMInitializeAMDGPUAsmPrinter();
  LLVMInitializeAMDGPUAsmParser();
  setLlvmOptions();
}

/// Where address space is limited, a usual stack still serves every usual input.
bool runOnThread(Job &job) {
  for (const size_t bytes : {kStackBytes, size_t(8) << 20}) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, bytes);
    pthread_t thread;
    const int error = pthread_create(&thread, &attributes, runJob, &job);
    pthread_attr_destroy(&attributes);
    if (error == 0)
      return pthread_join(thread, nullptr) == 0;
  }
  return false;
}

} // namespace

Status gg::isolate(LlvmAccess access, llvm::function_ref<Status()> work) {
  const bool exclusive = access == LlvmAccess::Exclusive;
  (exclusive ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(&llvmLock);
  static std::once_flag initialized;
  std::call_once(initialized, initializeLlvm);
  Job job{work, {}, {}};
  const bool ran = runOnThread(job);
  if (exclusive)
    setLlvmOptions();
  pthread_rwlock_unlock(&llvmLock);
  return ran ? job.status : Status{GG_INTERNAL, "cannot start a thread for the compiler"};
}
