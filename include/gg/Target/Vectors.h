//===- Vectors.h - Facts about the CPU's vector units -----------*- C++ -*-===//
//
// They shape a kernel, but do not decide its instructions: code that is shaped for one unit runs on
// any processor, with whatever that has.
//
//===----------------------------------------------------------------------===//

#ifndef GG_TARGET_VECTORS_H
#define GG_TARGET_VECTORS_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <string>

namespace gg {

struct VectorUnit {
  llvm::StringRef name;
  /// The extension that brings it, by LLVM's name. Empty if every processor has it.
  llvm::StringRef extension;
  /// The f32 of one register, and the registers.
  int lanes, registers;
  /// It also multiplies blocks of bf16 in registers of their own (AMX).
  bool blockProducts = false;
};

/// Best last.
llvm::ArrayRef<VectorUnit> allVectorUnits();
/// Null if there is none of that name.
const VectorUnit *findVectorUnit(llvm::StringRef name);
const VectorUnit &bestVectorUnit(llvm::ArrayRef<std::string> extensions);
/// What a kernel is shaped for where no processor is known.
const VectorUnit &usualVectorUnit();

/// A register of AMX holds so many rows of so many words. A word is an f32, or the bf16 of two k.
constexpr int kBlockSide = 16;

/// Where a sum's k lie across a register, its lanes are added up after this many.
constexpr int kLaneSumDepth = 512;

/// The longest side of a tile on the CPU.
constexpr int kLongestCpuSide = 4096;

} // namespace gg

#endif // GG_TARGET_VECTORS_H
