//===- Retarget.h - From a GPU kernel to a host function --------*- C++ -*-===//

#ifndef GG_LIB_EMULATOR_RETARGET_H
#define GG_LIB_EMULATOR_RETARGET_H

#include "Operations.h"

namespace llvm {
class TargetMachine;
} // namespace llvm

namespace gg::emulator {

// What a retargeted module defines: a Cluster::Entry, and a uint64_t that bounds its stack frame.
constexpr llvm::StringLiteral kEntrySymbol = "gg.lane";
constexpr llvm::StringLiteral kFrameBytesSymbol = "gg.frame_bytes";

// What it refers to, beside each operation under its own name.
constexpr llvm::StringLiteral kLoadSymbol = "gg.load";
constexpr llvm::StringLiteral kStoreSymbol = "gg.store";
constexpr llvm::StringLiteral kRequireSymbol = "gg.require";

/// Replaces the module's functions with one that runs a lane of `plan.entry` on `host`. Every
/// intrinsic of the GPU becomes a call of one of `operations`, and every access is checked.
llvm::Error retarget(llvm::Module &module, const LaunchPlan &plan,
                     llvm::ArrayRef<Operation> operations, const llvm::TargetMachine &host);

} // namespace gg::emulator

#endif // GG_LIB_EMULATOR_RETARGET_H
