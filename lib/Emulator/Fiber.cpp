//===- Fiber.cpp - Stacks, and switching between them ---------------------===//

#include "Fiber.h"

#include <cstdint>
#include <sys/mman.h>

using namespace gg::emulator;

#ifdef GG_UCONTEXT_FIBERS

/// makecontext passes only ints, so a new fiber finds itself here.
static thread_local Fiber *resumed;

void Fiber::start(char *stack, size_t bytes, void (*body)(void *), void *argument) {
  entry = body;
  entryArgument = argument;
  getcontext(&context);
  context.uc_stack.ss_sp = stack;
  context.uc_stack.ss_size = bytes;
  context.uc_link = nullptr;
  makecontext(&context, [] { resumed->entry(resumed->entryArgument); }, 0);
}

void Fiber::switchTo(Fiber &next) {
  resumed = &next;
  swapcontext(&context, &next.context);
}

#else

extern "C" {
__attribute__((visibility("hidden"))) void ggFiberSwitch(void **save, void **resume);
__attribute__((visibility("hidden"))) void ggFiberEnter();
}

// A switch is a call, so only the System V ABI's callee-saved registers have to survive it.
asm(R"(
  .pushsection .text.ggFiberSwitch, "ax", @progbits
  .p2align 4
ggFiberSwitch:
  .irp saved, rbp, rbx, r12, r13, r14, r15
  pushq %\saved
  .endr
  movq %rsp, (%rdi)
  movq (%rsi), %rsp
  .irp saved, r15, r14, r13, r12, rbx, rbp
  popq %\saved
  .endr
  ret
ggFiberEnter:
  movq %r15, %rdi
  callq *%r14
  ud2
  .popsection
)");

void Fiber::start(char *stack, size_t bytes, void (*body)(void *), void *argument) {
  struct Frame {
    void *r15;
    void (*r14)(void *);
    void *others[4];
    void (*returnAddress)();
  };
  char *top = stack + bytes;
  top -= reinterpret_cast<uintptr_t>(top) % 16;
  auto *frame = reinterpret_cast<Frame *>(top) - 1;
  *frame = {argument, body, {}, ggFiberEnter};
  stackPointer = frame;
}

void Fiber::switchTo(Fiber &next) { ggFiberSwitch(&stackPointer, &next.stackPointer); }

#endif

Stacks::~Stacks() {
  if (memory)
    munmap(memory, size);
}

char *Stacks::reserve(size_t bytes) {
  if (bytes > size) {
    void *larger = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (larger == MAP_FAILED)
      return nullptr;
    // Huge pages would fill the gaps between the stacks with memory.
    madvise(larger, bytes, MADV_NOHUGEPAGE);
    if (memory)
      munmap(memory, size);
    memory = larger;
    size = bytes;
  }
  return static_cast<char *>(memory);
}
