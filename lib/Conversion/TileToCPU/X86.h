//===- X86.h - Ops for which some processors have instructions --*- C++ -*-===//

#ifndef GG_LIB_CONVERSION_TILETOCPU_X86_H
#define GG_LIB_CONVERSION_TILETOCPU_X86_H

#include "../TileToLLVM/KernelLowering.h"

#include "llvm/ADT/StringSet.h"

namespace gg {

/// Those of x86-64 that the code may use, by LLVM's names.
using Extensions = llvm::StringSet<>;

/// Gives a null value if `result` is a null type.
inline mlir::Value callX86(tile::Emitter &e, const llvm::Twine &name, mlir::Type result,
                           mlir::ValueRange operands) {
  const mlir::StringAttr intrinsic = e.getStringAttr("llvm.x86." + name);
  if (result)
    return e.make<mlir::LLVM::CallIntrinsicOp>(result, intrinsic, operands).getResult(0);
  e.make<mlir::LLVM::CallIntrinsicOp>(intrinsic, operands);
  return {};
}

/// The address of constants that start on a cache line.
template <typename T>
mlir::Value declareTable(KernelLowering &lowering, llvm::StringRef name, mlir::Type element,
                         llvm::ArrayRef<T> values) {
  constexpr unsigned kCacheLine = 64;
  const auto type = mlir::RankedTensorType::get(int64_t(values.size()), element);
  const auto guard = lowering.atEntry();
  return lowering.declareGlobal(name, mlir::LLVM::LLVMArrayType::get(element, values.size()), 0,
                                mlir::LLVM::Linkage::Internal, kCacheLine,
                                mlir::DenseElementsAttr::get(type, values));
}

/// Lowers the `tile.decode` ops of one kernel.
class Decoder {
public:
  Decoder(KernelLowering &lowering, const Extensions &extensions)
      : lowering(lowering), e(lowering.e), extensions(extensions) {}

  /// Replaces each product of FP4 codes and one scale of 8 bits, where a look-up can give it.
  void foldScales();
  mlir::Value decode(tile::DecodeOp op);

private:
  bool shufflesBytes(tile::DecodeOp op) const;
  /// The address of the entry of so many `bytes` that a scale's byte picks.
  mlir::Value findEntry(mlir::Value table, tile::DecodeOp scale, int bytes);
  mlir::Value lookUpOne(tile::DecodeOp op);

  KernelLowering &lowering;
  tile::Emitter &e;
  const Extensions &extensions;
  /// By a type of 8 bits: the f32 of each code, and its products with all codes of FP4.
  llvm::DenseMap<mlir::Type, mlir::Value> values, products;
};

/// The 64 bytes that give AMX's registers their shapes, before `multiplyWithAmx` can use them.
llvm::SmallVector<int8_t> describeAmxRegisters();
void multiplyWithAmx(KernelLowering &lowering, tile::BlockMmaOp op);
void multiplyWithoutAmx(KernelLowering &lowering, tile::BlockMmaOp op);

} // namespace gg

#endif // GG_LIB_CONVERSION_TILETOCPU_X86_H
