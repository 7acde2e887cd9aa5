//===- Dialect.cpp - Registering the tile dialect -------------------------===//

#include "gg/Dialect/Tile/Tile.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#include "gg/Dialect/Tile/Dialect.cpp.inc"
#include "gg/Dialect/Tile/Enums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "gg/Dialect/Tile/Attributes.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "gg/Dialect/Tile/Types.cpp.inc"
#define GET_OP_CLASSES
#include "gg/Dialect/Tile/Ops.cpp.inc"

void gg::tile::TileDialect::initialize() {
  addTypes<FetchedType, RingType, SharedType>();
  addAttributes<
#define GET_ATTRDEF_LIST
#include "gg/Dialect/Tile/Attributes.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "gg/Dialect/Tile/Ops.cpp.inc"
      >();
}
