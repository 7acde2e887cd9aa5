//===- Vectorize.cpp - From tiles to loops over vectors -------------------===//
//
// A K loop updates the sums in place, in a worker's scratch memory, so tiles need no values of
// their own.
//
//===----------------------------------------------------------------------===//

#include "ControlFlow.h"
#include "Epilogue.h"
#include "Fill.h"
#include "Steps.h"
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

Offset shapeOf(Type tile) {
  const ArrayRef<int64_t> shape = cast<ShapedType>(tile).getShape();
  return {int(shape[0]), int(shape[1])};
}

/// Covers a tile from `from` up to `to` with runs along `dim`.
void forEachRun(Emitter &e, Offset from, Point to, int dim,
                function_ref<void(const Piece &)> body) {
  e.loop(from[1 - dim], to[1 - dim], 1, [&](Int row) {
    e.loop(from[dim], to[dim], kRun, [&](Int column) {
      body(Piece::run(along<Value>(dim, column, row), {0, 0}, dim, kRun));
    });
  });
}

Bool isWhole(Emitter &e, const Window &window, const Piece &piece) {
  return isInside(e, window, piece.origin, piece.elements.back());
}

/// How far the elements reach that any of the stores writes.
Point findStoredEnd(Emitter &e, const Outputs &outputs) {
  Point end = {e(0), e(0)};
  for (StoreOp op : outputs.stores) {
    const Offset shape = shapeOf(op.getValue().getType());
    for (const int dim : {0, 1}) {
      const Int inside = countInside(e, op.getWindow(), dim, shape[dim]);
      end[dim] = (inside * outputs.shape[dim]).ceilDiv(shape[dim]).max(end[dim]);
    }
  }
  return end;
}

bool multipliesLoads(DotOp op) {
  const SmallVector<LoadOp, 2> lhs = getLoads(op.getLhs()), rhs = getLoads(op.getRhs());
  return lhs.size() == 1 && !rhs.empty() &&
         LoadOp(rhs.front()).getBuffer() == LoadOp(rhs.back()).getBuffer();
}

class Vectorizer {
public:
  Vectorizer(KernelOp kernel, const gg::Config &config)
      : kernel(kernel), config(config), f32(Float32Type::get(kernel.getContext())) {}

  LogicalResult run() {
    const SmallVector<DotOp> dots = collect<DotOp>(kernel);
    std::optional<int> contiguous;
    for (DotOp op : dots) {
      if (!multipliesLoads(op))
        return op.emitOpError("must multiply the results of two loads");
      const int own = Step(op, config).findSumsAxis();
      if (std::exchange(contiguous, own).value_or(own) != own)
        return op.emitOpError("must have operands like those of the kernel's other dots");
    }
    sums = allocateSums(common, contiguous.value_or(1));
    most = common.bytes;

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
    for (const DotOp op : dots)
      multiply(op);
    kernel.dropConfig();
    kernel.setSharedBytes(most);
    removeDeadCode(kernel);
    return passPieces(kernel, [](ShapedType) { return SmallVector<Type>(); });
  }

private:
  using Lines = SmallVector<std::pair<Value, Panel>>;
  using Mover = function_ref<void(Epilogue &, const Piece &)>;

  LogicalResult verify(const Outputs &outputs) const {
    StoreOp first = outputs.stores.front();
    if (failed(outputs.verify(first)))
      return failure();
    if (outputs.shape[0] != config.tile[0] || outputs.shape[1] > config.tile[1] ||
        (outputs.sums && shapeOf(outputs.sums.getType()) != config.tile))
      return first.emitOpError("needs the sizes of its kernel's config");
    if (llvm::count_if(outputs.tiles, [](Value tile) { return tile.getDefiningOp<EncodeOp>(); }) >
        2)
      return first.emitOpError("is one of stores that share more than one tile.encode");
    return success();
  }

  Sums allocateSums(Scratch &scratch, int contiguous) const {
    return {scratch.allocate(f32, config.tile[1 - contiguous], config.tile[contiguous]),
            contiguous};
  }

  void setSums(Emitter &e, Type tile, Offset from, Value value) const {
    const Value run = e.splat(value, kRun);
    const int dim = sums.contiguous;
    forEachRun(e, from, {e(shapeOf(tile)[0]), e(shapeOf(tile)[1])}, dim, [&](const Piece &piece) {
      sums.panel.write(e, piece.origin[1 - dim], piece.origin[dim], run);
    });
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
    setSums(e, op.getType(), along(dim, int(narrow[dim]), 0), e.number(f32, kAnything));
    replace(op, wrapPieces(e, op.getType(), {}));
  }

  void multiply(DotOp op) {
    Emitter e(op);
    Scratch scratch = common;
    const Step step(op, config);
    (takesBlocks(step) ? multiplyInBlocks : multiplyInVectors)(e, step, sums.panel, scratch);
    most = std::max(most, scratch.bytes);
    replace(op, wrapPieces(e, op.getType(), {}));
  }

  static Int readLargest(Emitter &e, const Panel &largest, EncodeOp op, const Piece &run) {
    const Value one = largest.read(e, run.origin[0], e(run.origin[1]) / getBlockColumns(op), 1);
    return e.toWord(e.make<vector::ExtractOp>(one, 0));
  }

  /// Leaves each block's largest magnitude in a panel.
  static void findLargest(Emitter &e, const Outputs &outputs, Point end, EncodeOp op, Mover moveTo,
                          const Panel &largest) {
    forEachRun(e, {0, 0}, end, 1, [&](const Piece &run) {
      Epilogue epilogue(e, outputs);
      moveTo(epilogue, run);
      const Int column = e(run.origin[1]);
      const Int before =
          e.select((column % getBlockColumns(op)).is(0), 0, readLargest(e, largest, op, run));
      const Int found = epilogue.findOwnLargest(op).max(before);
      largest.write(e, run.origin[0], column / getBlockColumns(op), e.splat(e.toNumber(found), 1));
    });
  }

  /// The sums, with `outputs.runDim` contiguous.
  Panel alignSums(Emitter &e, const Outputs &outputs, Point end, Scratch &scratch) const {
    if (!outputs.sums || sums.contiguous == outputs.runDim)
      return sums.panel;
    if (outputs.mixesColumns)
      end[1] = e(config.tile[1]);
    const Panel turned = allocateSums(scratch, outputs.runDim).panel;
    turn(e, sums.panel, turned, end[outputs.runDim], end[sums.contiguous]);
    return turned;
  }

  /// Reads the lines that are spread across all runs once, instead of value by value in each run.
  static Lines packLines(Emitter &e, const Outputs &outputs, Point end, Scratch &scratch) {
    const int dim = outputs.runDim;
    Lines lines;
    for (const Value input : outputs.inputs) {
      auto op = input.getDefiningOp<SpreadOp>();
      if (!op || int(op.getAxis()) != dim)
        continue;
      const Type element = carrierOf(getElementTypeOrSelf(op.getBuffer()), 1).getElementType();
      const Panel panel = scratch.allocate(element, 1, shapeOf(input.getType())[dim]);
      forEachRun(e, {0, 0}, along<Value>(dim, end[dim], e(1)), dim, [&](const Piece &run) {
        Epilogue epilogue(e, outputs);
        epilogue.moveTo(run, nullptr);
        panel.write(e, 0, epilogue.pieceOf(input).origin[dim], e.join(epilogue.fetch(input)));
      });
      lines.emplace_back(input, panel);
    }
    return lines;
  }

  void store(const Outputs &outputs) {
    Emitter e(outputs.stores.back());
    Scratch scratch = common;
    const Point end = findStoredEnd(e, outputs);
    const Panel aligned = alignSums(e, outputs, end, scratch);
    const int dim = outputs.runDim;
    auto readSums = [&](const Piece &piece) {
      const Point first = {piece.origin[0], e(piece.origin[1]) + piece.elements.front()[1]};
      return aligned.read(e, first[1 - dim], first[dim], piece.size());
    };
    const Lines lines = packLines(e, outputs, end, scratch);
    auto moveTo = [&](Epilogue &epilogue, const Piece &run) {
      epilogue.moveTo(run, readSums);
      for (const auto &[input, panel] : lines) {
        const Piece piece = epilogue.pieceOf(input);
        epilogue.provide(input, panel.read(e, 0, piece.origin[dim], piece.size()));
      }
    };
    Panel largest;
    for (const Value tile : outputs.tiles)
      if (auto encode = tile.getDefiningOp<EncodeOp>()) {
        largest =
            scratch.allocate(f32, outputs.shape[0], outputs.shape[1] / getBlockColumns(encode));
        findLargest(e, outputs, end, encode, moveTo, largest);
        break;
      }
    forEachRun(e, {0, 0}, end, dim, [&](const Piece &elements) {
      Epilogue epilogue(e, outputs);
      epilogue.findLargest = [&](EncodeOp encode, Int) {
        return readLargest(e, largest, encode, elements);
      };
      moveTo(epilogue, elements);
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
    most = std::max(most, scratch.bytes);
    for (StoreOp op : outputs.stores)
      op.erase();
  }

  KernelOp kernel;
  const gg::Config &config;
  const Type f32;
  /// It holds the sums. Each K step and each epilogue has what lies past them to itself.
  Scratch common;
  Sums sums;
  /// The bytes of scratch memory that any of them needs.
  int most = 0;
};

LogicalResult vectorizeKernel(KernelOp kernel, const gg::Config &config) {
  if (config.instruction)
    return success();
  return failure(failed(inlineWork(kernel)) || failed(Vectorizer(kernel, config).run()));
}

struct Vectorize : gg::tile::impl::VectorizePassBase<Vectorize> {
  void runOnOperation() override {
    if (failed(forEachKernel(getOperation(), vectorizeKernel)))
      signalPassFailure();
  }
};

} // namespace
