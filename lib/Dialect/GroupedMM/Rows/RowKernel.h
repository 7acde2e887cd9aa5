//===- RowKernel.h - What the kernels of the row ops share ------*- C++ -*-===//
//
// Each is written once, for any number of lanes. On the CPU a block is one warp of one lane.
//
//===----------------------------------------------------------------------===//

#ifndef GG_LIB_DIALECT_GROUPEDMM_ROWS_ROWKERNEL_H
#define GG_LIB_DIALECT_GROUPEDMM_ROWS_ROWKERNEL_H

#include "gg/Dialect/GroupedMM/RowOps.h"
#include "gg/Dialect/Tile/Access.h"

namespace gg::grouped_mm {

using tile::Bool;
using tile::Int;
using tile::Term;
using tile::Values;

/// An element that a lane may access. `outer` indexes the dimensions before the last two, and all
/// lanes of a warp share it. A vector has only columns.
struct Spot {
  Values outer;
  Term row, column;
  mlir::Value active;

  /// In another column of the same row.
  Spot at(Term other) const { return {outer, row, other, active}; }
};

/// One of `count` that share some work.
struct Worker {
  Int index, count;
};

/// Builds the `tile.kernel` that replaces a row op. Tensors are named by the op's own values.
class RowKernel : public tile::Emitter {
public:
  RowKernel(mlir::Operation *op, const Target &target) : RowKernel(op, target, getRowBuffers(op)) {}
  /// `tensors` are the inputs, then one for each result. Those with an `into` are named by it too.
  RowKernel(mlir::Operation *op, const Target &target, llvm::ArrayRef<Buffer> tensors);

  /// Replaces the op. Each multiprocessor gets so many `blocks`. `reach` is that of the launch.
  void finish(int blocks, int reach = 1);

  const int lanes, warps;
  int threads() const { return lanes * warps; }
  Int thread() { return id(tile::IdKind::Thread); }
  Int lane() { return id(tile::IdKind::Lane); }
  Int warp() { return id(tile::IdKind::Warp); }
  Worker byBlocks();
  /// Consecutive warps lie in different blocks, so that little work still spreads widely.
  Worker byWarps();

  /// The length of a dimension, counted from the last if negative.
  Int size(mlir::Value tensor, int dim);

  /// Whether a matrix's offsets, or a stack's counts, fit its rows. Bad ones are reported.
  Bool checkRows(mlir::Value within, mlir::Value input);

  /// Runs `body` on the worker's share of all indices below `extents`, the last changing fastest.
  /// No index is ever flattened, so their product may pass 32 bits.
  /// It is given `batch` sets of indices in a row. All but the first may lie past `extents[0]`.
  Values share(llvm::ArrayRef<Term> extents, const Worker &worker, const Values &initial,
               llvm::function_ref<Values(llvm::ArrayRef<Int>, mlir::ValueRange)> body,
               int batch = 1);
  void share(llvm::ArrayRef<Term> extents, const Worker &worker,
             llvm::function_ref<void(llvm::ArrayRef<Int>)> body);

  /// One element, or zero where the spot is not active.
  mlir::Value load(mlir::Value tensor, const Spot &spot);
  Int loadInt(mlir::Value tensor, const Spot &spot);
  /// Converts an index, rounds an f32, and takes a byte for FP8.
  void store(mlir::Value tensor, const Spot &spot, mlir::Value value);

  /// The bits, as integers, of `length` elements from each spot; zeros past the last column. Each
  /// column must be a multiple of `length`. All loads start before any is waited for. The spots of
  /// a column-major matrix are those of its transpose.
  Values loadRuns(mlir::Value matrix, llvm::ArrayRef<Spot> spots, int length);
  /// Stores as much of a vector's bits as the row has room for.
  void storeRun(mlir::Value matrix, const Spot &spot, mlir::Value run);
  /// The f32 values of a vector with the bits of `tensor`'s elements.
  mlir::Value valuesOf(mlir::Value tensor, mlir::Value bits);

  /// The address of so many words of shared memory.
  int allocateWords(int count);
  Int loadWord(int array, Term index);
  void storeWord(int array, Term index, Term value);
  void barrier();

  /// The word that each warp's last lane holds, in every thread of the block.
  llvm::SmallVector<Int> fromEachWarp(Int word);
  /// Merges the 32-bit words of each `width` consecutive threads, and gives all of them the result.
  /// `width` is a power of two up to a warp, or the block.
  Int reduce(Int word, int width, llvm::function_ref<Int(Int, Int)> merge);

  /// One aligned access along the contiguous dimension.
  mlir::Value loadVector(mlir::Value tensor, const Spot &spot, mlir::VectorType type);
  void storeVector(mlir::Value tensor, const Spot &spot, mlir::Value vector);
  mlir::Value bufferOf(mlir::Value tensor) const { return buffers.at(tensor); }

private:
  mlir::Value loadWholeRun(mlir::Value matrix, const Spot &spot, int length);
  mlir::Value loadPartialRun(mlir::Value matrix, const Spot &spot, mlir::VectorType type);
  tile::Address locate(mlir::Value tensor, const Spot &spot);
  /// How many of `length` integers of so many bits one access can take.
  int accessLength(mlir::Value matrix, int length, int bits);
  Int runExtent(mlir::Value matrix);
  mlir::Value loadAlongRun(mlir::Value matrix, const Spot &spot, mlir::VectorType type);
  /// Whether the run lies within the row, and whether only a part of it does.
  std::pair<Bool, Bool> fits(mlir::Value matrix, const Spot &spot, int columns);

  mlir::Operation *op;
  const Target &target;
  tile::KernelOp kernel;
  llvm::DenseMap<mlir::Value, mlir::Value> buffers;
  int sharedBytes = 0;
};

void buildKernel(RowKernel &e, AmaxOp op);
void buildKernel(RowKernel &e, CombineOp op);
void buildKernel(RowKernel &e, DequantizeOp op);
void buildKernel(RowKernel &e, HistogramOp op);
void buildKernel(RowKernel &e, QuantizeOp op);
void buildKernel(RowKernel &e, RouteOp op);
void buildKernel(RowKernel &e, SumRowsOp op);

} // namespace gg::grouped_mm

#endif // GG_LIB_DIALECT_GROUPEDMM_ROWS_ROWKERNEL_H
