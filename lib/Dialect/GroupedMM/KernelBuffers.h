//===- KernelBuffers.h - A tensor as a tile.kernel takes it -----*- C++ -*-===//

#ifndef GG_LIB_DIALECT_GROUPEDMM_KERNELBUFFERS_H
#define GG_LIB_DIALECT_GROUPEDMM_KERNELBUFFERS_H

#include "gg/Dialect/GroupedMM/Fusion.h"
#include "gg/Dialect/Tile/Tile.h"

namespace gg::grouped_mm {

inline tile::BufferAttr describeBuffer(const Buffer &buffer) {
  const bool whole = llvm::all_of(buffer.blocks, [](int64_t block) { return block == 1; });
  return tile::BufferAttr::get(buffer.value.getContext(), buffer.name, buffer.symbols,
                               whole ? llvm::ArrayRef<int64_t>() : buffer.blocks);
}

inline mlir::MemRefType getBufferType(const Buffer &buffer, llvm::ArrayRef<int64_t> shape) {
  return tile::getBufferType(shape,
                             llvm::cast<mlir::ShapedType>(buffer.value.getType()).getElementType(),
                             buffer.columnMajor, int(buffer.align), isSeparate(buffer.value));
}

} // namespace gg::grouped_mm

#endif // GG_LIB_DIALECT_GROUPEDMM_KERNELBUFFERS_H
