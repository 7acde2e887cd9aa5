//===- GeneratedKernel.h - What the passes generate, emulated ---*- C++ -*-===//

#ifndef GG_TEST_UNIT_GENERATEDKERNEL_H
#define GG_TEST_UNIT_GENERATEDKERNEL_H

#include "gg/Compiler/Compiler.h"
#include "gg/Emulator/Emulator.h"

#include "llvm/IR/Instructions.h"

/// The calls of every intrinsic whose name holds one of these parts.
llvm::SmallVector<llvm::CallInst *> callsOf(llvm::Module &module,
                                            llvm::ArrayRef<llvm::StringRef> parts);

/// The optimised module of a function, for a target.
std::unique_ptr<llvm::Module> generateModule(const gg::Source &source, llvm::StringRef target,
                                             llvm::LLVMContext &context);

/// A function of bf16 operands and i32 offsets that divide M or K.
class GeneratedKernel {
public:
  static llvm::Expected<GeneratedKernel> compile(const gg::Source &source, llvm::StringRef target);

  struct Run {
    /// The groups that are not listed are empty.
    std::vector<int> counts;
    /// Changes the optimised module before it is emulated.
    llvm::function_ref<void(llvm::Module &)> edit = nullptr;
    gg::emulator::RunOptions options = {};
    /// Fills the operands with small integers, and compares the result with plain loops.
    bool check = true;
  };

  /// Returns nothing, the emulator's report, or the first wrong element.
  std::string run(const Run &run) const;

private:
  std::string code;
  gg::LaunchPlan plan;
};

#endif // GG_TEST_UNIT_GENERATEDKERNEL_H
