//===- Tile.h - The tile dialect --------------------------------*- C++ -*-===//

#ifndef GG_DIALECT_TILE_TILE_H
#define GG_DIALECT_TILE_TILE_H

#include "gg/Target/SharedMemory.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "gg/Dialect/Tile/Dialect.h.inc"
#include "gg/Dialect/Tile/Enums.h.inc"

namespace gg::tile {

/// Marks a loop that the back end may unroll. All others stay loops.
constexpr llvm::StringLiteral kUnrollAttribute = "unroll";

/// Checks what every op but the kernel must obey: it stands in one, its buffers and rings come
/// straight from where they are made, and its tiles have layouts that the kernel can hold.
mlir::LogicalResult verifyInKernel(mlir::Operation *op);

template <typename Op>
struct InKernel : mlir::OpTrait::TraitBase<Op, InKernel> {
  static mlir::LogicalResult verifyTrait(mlir::Operation *op) { return verifyInKernel(op); }
};

/// What the body of `tile.for_tiles` or `tile.work` is given.
struct TileArguments {
  static constexpr unsigned kCount = kQueueWords;

  explicit TileArguments(mlir::ValueRange values)
      : group(values[0]), start{values[1], values[2], values[3]}, end(values[4]), width(values[5]) {
  }

  mlir::Value group;
  /// Along M, N and K.
  std::array<mlir::Value, 3> start;
  mlir::Value end, width;
};

/// A tile's place in a buffer. Arrays are indexed by the tile's dimension: row, then column.
struct Window {
  mlir::TypedValue<mlir::MemRefType> buffer;
  llvm::SmallVector<mlir::Value, 3> indices;
  std::array<mlir::Value, 2> limit;
  std::array<Mask, 2> mask;
  int multiple;
  /// If not null, a store leaves out so many leading elements along the dimension `skipped`.
  mlir::Value skip = {};
  int skipped = 0;

  mlir::Value &start(int dim) { return indices[indices.size() - 2 + dim]; }
  mlir::Value start(int dim) const { return indices[indices.size() - 2 + dim]; }
  /// The tile's dimension whose stride is 1.
  int contiguous() const;
  /// The kernel's buffer behind `buffer`, which may be a view.
  mlir::TypedValue<mlir::MemRefType> stored() const;
  /// The list of a `tile.indexed` view between the two; null if there is none.
  mlir::Value rows() const;
  /// Of an element as it is stored.
  int bits() const { return int(stored().getType().getElementTypeBitWidth()); }
  /// Whether a limit is the buffer's own extent.
  bool endsAtEdge(int dim) const;
  /// The most elements that any aligned access within the window can take at once.
  int vectorLength() const;
  /// The same, if the start and the limit turn out to be aligned at run time.
  int alignedLength() const;

  /// Creates an op that starts with this window; `more` are its other arguments.
  template <typename Op, typename... More>
  Op create(mlir::ImplicitLocOpBuilder &builder, mlir::TypeRange results, More... more) const {
    return Op::create(builder, results, buffer, indices, limit[0], limit[1], mask[0], mask[1],
                      multiple, more...);
  }
};

/// A number that an index is known to be a multiple of; 0 if the index is.
int64_t getKnownMultiple(mlir::Value index);

/// A bounded window of `buffer`, with what is known of its alignment.
Window makeWindow(mlir::Value buffer, llvm::ArrayRef<mlir::Value> indices,
                  std::array<mlir::Value, 2> limit);

/// Which of the last two dimensions has stride 1: 0 or 1.
int getContiguousDim(mlir::Type buffer);

/// The type of a buffer whose strides, but for one of the last two, are given at launch.
mlir::MemRefType getBufferType(llvm::ArrayRef<int64_t> shape, mlir::Type element, bool columnMajor,
                               int align, bool separate = false);

/// Of a buffer's address and strides, in bytes and in its elements.
int getAlignment(mlir::Value buffer);
int getAlignedLength(mlir::Value buffer);
bool hasSeparateGroups(mlir::Value buffer);

/// Of a value whose type is a `!tile.shared`.
const SharedBuffer &getSharedBuffer(mlir::Value shared);
/// Of a tile whose encoding is a `#tile.sums`; otherwise null.
const TeamLayout *getTeamLayout(mlir::Type tile);

/// The threads that run an op: those of its role, or else the block's.
int countThreads(mlir::Operation *op);

} // namespace gg::tile

#define GET_ATTRDEF_CLASSES
#include "gg/Dialect/Tile/Attributes.h.inc"
#define GET_TYPEDEF_CLASSES
#include "gg/Dialect/Tile/Types.h.inc"
#define GET_OP_CLASSES
#include "gg/Dialect/Tile/Ops.h.inc"

#endif // GG_DIALECT_TILE_TILE_H
