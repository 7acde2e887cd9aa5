//===- SplitProducts.h - A K loop's parts, with sums in tensor memory --*- C++ -*-===//

#ifndef GG_LIB_DIALECT_TILE_TRANSFORMS_SPLITPRODUCTS_H
#define GG_LIB_DIALECT_TILE_TRANSFORMS_SPLITPRODUCTS_H

#include "gg/Dialect/Tile/Emitter.h"

namespace gg::tile {

/// The ring through which the issuer hands sums to the consumers.
mlir::Value createSumsRing(Emitter &e, const Config &config);

/// Each takes a staged K loop without its copies, and keeps the part of one role.
void keepIssuing(SharedDotOp dot, mlir::Value ring, mlir::Value width);
void keepTaking(SharedDotOp dot, mlir::Value ring);

} // namespace gg::tile

#endif // GG_LIB_DIALECT_TILE_TRANSFORMS_SPLITPRODUCTS_H
