//===- Emulator.h - Runs a GPU kernel's LLVM IR on the host -----*- C++ -*-===//
//
// The emulator takes the optimised module that would go to the AMDGPU or NVPTX back end, and runs
// it with one fiber a lane. docs/targets.md lists what it checks.
//
//===----------------------------------------------------------------------===//

#ifndef GG_EMULATOR_EMULATOR_H
#define GG_EMULATOR_EMULATOR_H

#include "gg/Runtime/LaunchPlan.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <climits>
#include <memory>

namespace llvm {
class Module;
} // namespace llvm

namespace gg {
struct Target;
} // namespace gg

namespace gg::emulator {

/// Fails for the targets whose code the emulator cannot run.
llvm::Error checkTarget(const Target &target);

/// Compiles the kernel `plan.entry` into an object file for this processor. It rewrites `module`.
llvm::Expected<std::string> compile(llvm::Module &module, const LaunchPlan &plan);

/// One lane's access to shared memory.
struct SharedAccess {
  /// Numbers the kernel's instructions.
  int site;
  int thread;
  uint32_t offset;
  int bytes;
  bool write;
};

struct RunOptions {
  /// 0 runs blocks and waves in rising order. Any other value shuffles them, as they wait.
  uint64_t seed = 0;
  /// 0 picks a small number from the seed and the buffers' sizes.
  int blocks = 0;
  llvm::function_ref<void(const SharedAccess &)> observer;
  /// A limit on the number of blocks.
  int mostBlocks = INT_MAX;
};

class Program {
public:
  /// `object` is what `compile` made for the same plan.
  static llvm::Expected<std::unique_ptr<Program>> load(llvm::StringRef object, LaunchPlan plan);

  /// Runs a launch to its end, or to the first thing that the kernel does wrong. `arguments` is the
  /// argument block, whose number of blocks is ignored; `buffers` are the plan's. Several threads
  /// may call this at once.
  llvm::Error run(const void *arguments, llvm::ArrayRef<GgBuffer> buffers,
                  const RunOptions &options = {}) const;

private:
  Program() = default;

  std::shared_ptr<void> code;
  LaunchPlan plan;
  const Target *target = nullptr;
  void (*entry)(const void *arguments, void *lane) = nullptr;
  size_t frameBytes = 0;
};

} // namespace gg::emulator

#endif // GG_EMULATOR_EMULATOR_H
