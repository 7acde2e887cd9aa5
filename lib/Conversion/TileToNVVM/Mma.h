//===- Mma.h - Products of one warp -----------------------------*- C++ -*-===//

#ifndef GG_LIB_CONVERSION_TILETONVVM_MMA_H
#define GG_LIB_CONVERSION_TILETONVVM_MMA_H

#include "../TileToLLVM/KernelLowering.h"

namespace gg {

/// The type of an instruction's results, where it has several registers of one type.
inline mlir::Type structOf(size_t count, mlir::Type field) {
  return mlir::LLVM::LLVMStructType::getLiteral(field.getContext(),
                                                llvm::SmallVector<mlir::Type>(count, field));
}

mlir::Value lowerMmaSync(KernelLowering &lowering, tile::MmaOp op);

} // namespace gg

#endif // GG_LIB_CONVERSION_TILETONVVM_MMA_H
