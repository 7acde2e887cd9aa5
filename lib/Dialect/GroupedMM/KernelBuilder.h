//===- KernelBuilder.h - A matmul's kernel while it is tiled ----*- C++ -*-===//

#ifndef GG_LIB_DIALECT_GROUPEDMM_KERNELBUILDER_H
#define GG_LIB_DIALECT_GROUPEDMM_KERNELBUILDER_H

#include "gg/Dialect/GroupedMM/Fusion.h"
#include "gg/Dialect/Tile/Emitter.h"

namespace gg::grouped_mm {

constexpr int M = 0, N = 1, K = 2, G = 3;

/// What a tile covers along one dimension of a buffer.
struct Interval {
  mlir::Value start, limit;
  int size = 0;
};

/// The kernel, its buffers and extents, and the tile at hand.
struct KernelBuilder {
  /// Creates the kernel, and leaves `e` at its start.
  KernelBuilder(MatmulOp op, const Config &config);

  /// The results of the kernel, in the order of the fusion's outputs.
  tile::Values results();
  /// The buffer of a tensor that the kernel reads, by its name; null if there is none.
  mlir::Value buffer(const llvm::Twine &name) const { return buffers.lookup(name.str()); }

  mlir::RankedTensorType tileType(Interval rows, Interval columns, mlir::Type element);
  /// Reads a tile of the current group, or writes one.
  mlir::Value read(mlir::Value matrix, Interval rows, Interval columns);
  void write(mlir::Value tile, mlir::Value matrix, Interval rows, Interval columns);
  /// The second half of a matrix whose first half has these columns.
  Interval secondHalf(Interval columns);
  /// The first half of the product's columns, where the epilogue takes them as pairs.
  Interval firstHalf();

  const Fusion fusion;
  MatmulOp op;
  const Form form;
  /// The axis that the offsets split or the counts mask.
  const int ragged;
  const std::optional<llvm::SmallVector<int64_t>> constants;
  /// The store adds the result to the old sums.
  const bool adds;
  tile::Emitter e;
  tile::KernelOp kernel;

  /// The operands and the outputs as the tiles see them.
  std::array<mlir::Value, 2> operands;
  std::array<int, 2> headroom = {};
  tile::Values outputs;
  std::array<mlir::Value, 4> extent;

  mlir::Value group;
  /// Along M, N and K.
  std::array<Interval, 3> tile;
  /// If not null, so many of its first tokens belong to an earlier group.
  mlir::Value skip;

private:
  void createKernel(const Config &config);
  void readExtents();
  void createViews();
  mlir::Value slice(mlir::Value matrix, Interval rows, Interval columns);

  llvm::StringMap<mlir::Value> buffers;
  /// The fusion's results, in the kernel's order.
  llvm::SmallVector<Buffer> written;
};

/// Turns the current tile's sums into each output, and writes them.
void tileEpilogue(KernelBuilder &builder, mlir::Value sums);

} // namespace gg::grouped_mm

#endif // GG_LIB_DIALECT_GROUPEDMM_KERNELBUILDER_H
