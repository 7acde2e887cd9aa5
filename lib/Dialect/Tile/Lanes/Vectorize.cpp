//===- Vectorize.cpp - From tiles to loops over vectors -------------------===//
//
// A worker's scratch memory holds three tiles of f32: the two operands and the sums. A K loop
// updates the sums in place, so tiles need no values of their own.
//
//===----------------------------------------------------------------------===//

#include "ControlFlow.h"
#include "Epilogue.h"
#include "Fill.h"
#include "gg/Dialect/Tile/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace gg::tile {
#define GEN_PASS_DEF_VECTORIZEPASS
#include "gg/Dialect/Tile/Passes.h.inc"
} // namespace gg::tile

using namespace mlir;
using namespace gg::tile;

namespace {

/// Every side of a tile is a multiple of this many elements.
constexpr int kRun = Outputs::kRun;
/// The sums that stay in registers along K.
constexpr int kBlockRows = 4, kBlockColumns = 16;
constexpr double kAnything = std::numeric_limits<double>::quiet_NaN();

/// A row-major tile of f32 in scratch memory.
struct Scratch {
  int address, rows, columns;

  int end() const { return address + rows * columns * 4; }

  Int addressOf(Emitter &e, Point at, Offset step) const {
    const Int row = e(at[0]) + step[0];
    return (row * columns + at[1] + step[1]) * 4 + address;
  }

  Value read(Emitter &e, Point at, int dim, int length) const {
    const int together = dim == 1 ? length : 1;
    Values parts;
    for (int index = 0; index < length; index += together)
      parts.push_back(e.make<SharedLoadOp>(VectorType::get(together, e.getF32Type()),
                                           addressOf(e, at, along(dim, index, 0))));
    return e.join(parts);
  }

  void write(Emitter &e, Point at, int dim, Value vector) const {
    const int length = int(cast<VectorType>(vector.getType()).getNumElements());
    const int together = dim == 1 ? length : 1;
    for (int index = 0; index < length; index += together) {
      const Value part = e.slice(vector, index, together);
      e.make<SharedStoreOp>(part, addressOf(e, at, along(dim, index, 0)));
    }
  }
};

Offset shapeOf(Type tile) {
  const ArrayRef<int64_t> shape = cast<ShapedType>(tile).getShape();
  return {int(shape[0]), int(shape[1])};
}

/// Covers a tile from `from` on with runs along `dim`.
void forEachRun(Emitter &e, Offset shape, Offset from, int dim,
                function_ref<void(const Piece &)> body) {
  e.loop(from[1 - dim], shape[1 - dim], 1, [&](Int row) {
    e.loop(from[dim], shape[dim], kRun, [&](Int column) {
      body(Piece::run(along<Value>(dim, column, row), {0, 0}, dim, kRun));
    });
  });
}

Bool isWhole(Emitter &e, const Window &window, const Piece &piece) {
  return isInside(e, window, piece.origin, piece.elements.back());
}

/// The same window, for a piece that is known to lie within it.
Window unbounded(Window window) {
  window.mask = {Mask::None, Mask::None};
  return window;
}

class Vectorizer {
public:
  explicit Vectorizer(const gg::Config &config)
      : lhs{0, config.tile[0], config.tileK}, rhs{lhs.end(), config.tileK, config.tile[1]},
        sums{rhs.end(), config.tile[0], config.tile[1]} {}

  LogicalResult run(KernelOp kernel) {
    kernel.dropConfig();
    kernel.setSharedBytes(sums.end());
    for (const FillOp op : collect<FillOp>(kernel))
      lowerFill(op, 0, 1, 1);
    for (const Outputs &outputs : Outputs::of(kernel)) {
      if (failed(verify(outputs)))
        return failure();
      store(outputs);
    }
    for (const SplatOp op : collect<SplatOp>(kernel))
      initialize(op);
    for (const WidenOp op : collect<WidenOp>(kernel))
      widen(op);
    for (DotOp op : collect<DotOp>(kernel)) {
      if (getLoads(op.getLhs()).empty() || getLoads(op.getRhs()).empty())
        return op.emitOpError("must multiply the results of two loads");
      multiply(op);
    }
    removeDeadCode(kernel);
    return passPieces(kernel, [](ShapedType) { return SmallVector<Type>(); });
  }

private:
  LogicalResult verify(const Outputs &outputs) const {
    StoreOp first = outputs.stores.front();
    if (failed(outputs.verify(first)))
      return failure();
    if (outputs.shape[0] != sums.rows || outputs.shape[1] > sums.columns ||
        (outputs.sums && shapeOf(outputs.sums.getType()) != Offset{sums.rows, sums.columns}))
      return first.emitOpError("needs the sizes of its kernel's config");
    if (llvm::count_if(outputs.tiles, [](Value tile) { return tile.getDefiningOp<EncodeOp>(); }) >
        2)
      return first.emitOpError("is one of stores that share more than one tile.encode");
    return success();
  }

  void setSums(Emitter &e, Type tile, Offset from, Value value) {
    const Value run = e.make<vector::BroadcastOp>(VectorType::get(kRun, e.getF32Type()), value);
    forEachRun(e, shapeOf(tile), from, 1,
               [&](const Piece &piece) { sums.write(e, piece.origin, 1, run); });
  }

  void initialize(SplatOp op) {
    for (OpOperand &use : llvm::make_early_inc_range(op->getUses())) {
      if (!isa<scf::SCFDialect>(use.getOwner()->getDialect()) &&
          !isa<DotOp, WidenOp>(use.getOwner()))
        continue; // The stores have computed it.
      Emitter e(use.getOwner());
      setSums(e, op.getType(), {0, 0}, op.getValue());
      use.set(wrapPieces(e, op.getType(), {}));
    }
  }

  void widen(WidenOp op) {
    Emitter e(op);
    const ArrayRef<int64_t> narrow = op.getValue().getType().getShape();
    const int dim = narrow[0] < op.getType().getDimSize(0) ? 0 : 1;
    setSums(e, op.getType(), along(dim, int(narrow[dim]), 0), e.number(e.getF32Type(), kAnything));
    replace(op, wrapPieces(e, op.getType(), {}));
  }

  static Value loadAsF32(Emitter &e, const Window &window, const Piece &piece) {
    // An access needs no alignment here, unless it shares bytes and scales.
    const int longest = window.bits() > 8 ? kRun : window.multiple;
    return fetchPiece(e, window, piece, longest).finish(e, window, e.getF32Type());
  }

  static Value loadAtEdge(Emitter &e, const Window &window, const Piece &piece) {
    Values elements;
    for (const Offset offset : piece.elements) {
      Value value = loadAsF32(e, window, {piece.origin, {offset}});
      for (const int dim : {0, 1}) {
        if (window.mask[dim] != Mask::Any)
          continue;
        const Bool inside = isInside(e, window, piece.origin, offset, dim);
        value = e.make<arith::SelectOp>(inside, value, e.number(value.getType(), kAnything));
      }
      elements.push_back(value);
    }
    return e.join(elements);
  }

  static void pack(Emitter &e, Value tile, const Scratch &to) {
    int shift = 0;
    for (LoadOp load : getLoads(tile)) {
      const Window window = load.getWindow();
      forEachRun(e, shapeOf(load.getType()), {0, 0}, window.contiguous(), [&](const Piece &piece) {
        const Values run = e.choose(
            isWhole(e, window, piece),
            [&]() -> Values { return {loadAsF32(e, unbounded(window), piece)}; },
            [&]() -> Values { return {loadAtEdge(e, window, piece)}; });
        to.write(e, {piece.origin[0], e(piece.origin[1]) + shift}, window.contiguous(), run[0]);
      });
      shift += shapeOf(load.getType())[1];
    }
  }

  void multiplyBlock(Emitter &e, Int row, Int column, Int depth) {
    Values block;
    for (int index = 0; index < kBlockRows; ++index)
      block.push_back(sums.read(e, {row + index, column}, 1, kBlockColumns));
    block = e.loop(0, depth, 1, block, [&](Int k, ValueRange partial) {
      const Value right = rhs.read(e, {k, column}, 1, kBlockColumns);
      Values next;
      for (auto [index, sum] : llvm::enumerate(partial)) {
        const Value left = lhs.read(e, {row + int(index), k}, 1, 1);
        const Value repeated =
            e.gather(SmallVector<std::pair<Value, int>>(kBlockColumns, {left, 0}));
        next.push_back(e.make<vector::FMAOp>(repeated, right, sum));
      }
      return next;
    });
    for (auto [index, sum] : llvm::enumerate(block))
      sums.write(e, {row + int(index), column}, 1, sum);
  }

  void multiply(DotOp op) {
    Emitter e(op);
    pack(e, op.getLhs(), lhs);
    pack(e, op.getRhs(), rhs);
    const Int depth = op.getDepth() ? e(op.getDepth()).min(lhs.columns) : e(lhs.columns);
    e.loop(0, op.getType().getDimSize(1), kBlockColumns, [&](Int column) {
      e.loop(0, op.getType().getDimSize(0), kBlockRows,
             [&](Int row) { multiplyBlock(e, row, column, depth); });
    });
    replace(op, wrapPieces(e, op.getType(), {}));
  }

  static Point blockOf(Emitter &e, EncodeOp op, const Piece &run) {
    return {run.origin[0], e(run.origin[1]) / getBlockColumns(op)};
  }

  Int readLargest(Emitter &e, EncodeOp op, const Piece &run) const {
    return e.toWord(e.make<vector::ExtractOp>(lhs.read(e, blockOf(e, op, run), 1, 1), 0));
  }

  /// Leaves each block's largest magnitude where the K loop has no more use for lhs.
  void findLargest(Emitter &e, const Outputs &outputs, EncodeOp op,
                   const Epilogue::SumsReader &readSums) const {
    forEachRun(e, outputs.shape, {0, 0}, 1, [&](const Piece &run) {
      Epilogue epilogue(e, outputs);
      epilogue.moveTo(run, readSums);
      const Bool starts = (e(run.origin[1]) % getBlockColumns(op)).is(0);
      const Int before = e.select(starts, 0, readLargest(e, op, run));
      const Int largest = epilogue.findOwnLargest(op).max(before);
      lhs.write(e, blockOf(e, op, run), 1, e.splat(e.toNumber(largest), 1));
    });
  }

  void store(const Outputs &outputs) {
    Emitter e(outputs.stores.back());
    auto readSums = [&](const Piece &piece) {
      const Point first = {piece.origin[0], e(piece.origin[1]) + piece.elements.front()[1]};
      return sums.read(e, first, outputs.runDim, piece.size());
    };
    for (const Value tile : outputs.tiles)
      if (auto encode = tile.getDefiningOp<EncodeOp>()) {
        findLargest(e, outputs, encode, readSums);
        break;
      }
    forEachRun(e, outputs.shape, {0, 0}, outputs.runDim, [&](const Piece &elements) {
      Epilogue epilogue(e, outputs);
      epilogue.findLargest = [&](EncodeOp encode, Int) { return readLargest(e, encode, elements); };
      epilogue.moveTo(elements, readSums);
      for (StoreOp op : outputs.stores) {
        const Window window = op.getWindow();
        const Piece piece = epilogue.pieceOf(op.getValue());
        const Value value = epilogue.evaluate(op.getValue());
        e.when(
            isWhole(e, window, piece),
            [&] { storePiece(e, unbounded(window), piece, kRun, value); },
            [&] { storePiece(e, window, piece, 1, value); });
      }
    });
    for (StoreOp op : outputs.stores)
      op.erase();
  }

  const Scratch lhs, rhs, sums;
};

LogicalResult vectorizeKernel(KernelOp kernel, const gg::Config &config) {
  if (config.instruction)
    return success();
  return failure(failed(inlineWork(kernel)) || failed(Vectorizer(config).run(kernel)));
}

struct Vectorize : gg::tile::impl::VectorizePassBase<Vectorize> {
  void runOnOperation() override {
    if (failed(forEachKernel(getOperation(), vectorizeKernel)))
      signalPassFailure();
  }
};

} // namespace
