//===- Fiber.h - Stacks, and switching between them -------------*- C++ -*-===//

#ifndef GG_LIB_EMULATOR_FIBER_H
#define GG_LIB_EMULATOR_FIBER_H

#include <cstddef>

// swapcontext makes a system call for the signal mask, so it serves only where there is no
// hand-written switch.
#if !defined(__x86_64__) && !defined(GG_UCONTEXT_FIBERS)
#define GG_UCONTEXT_FIBERS
#endif
#ifdef GG_UCONTEXT_FIBERS
#include <ucontext.h>
#endif

namespace gg::emulator {

/// A thread of control that is not running. One that was never started stands for the caller's.
class Fiber {
public:
  /// The first switch to this fiber calls `body(argument)`, which must not return.
  void start(char *stack, size_t bytes, void (*body)(void *), void *argument);
  /// Saves the running fiber here, and resumes `next`, which may be this one.
  void switchTo(Fiber &next);

private:
#ifdef GG_UCONTEXT_FIBERS
  ucontext_t context;
  void (*entry)(void *);
  void *entryArgument;
#else
  void *stackPointer;
#endif
};

/// Address space for stacks. Only the pages that are touched take memory.
class Stacks {
public:
  Stacks() = default;
  Stacks(const Stacks &) = delete;
  Stacks &operator=(const Stacks &) = delete;
  ~Stacks();

  /// At least this many bytes, or null. What an earlier call returned is then no longer valid.
  char *reserve(size_t bytes);

private:
  void *memory = nullptr;
  size_t size = 0;
};

} // namespace gg::emulator

#endif // GG_LIB_EMULATOR_FIBER_H
