//===- LowerElementwise.cpp - Dealing a loop nest out to threads ----------===//
//
// The bulk of the loops is taken in whole runs, or in whole runs of a transposed tile, so that no
// load needs a guard. What that leaves at the edges is taken one element at a time.
//
//===----------------------------------------------------------------------===//

#include "Body.h"
#include "gg/Dialect/GroupedMM/Elementwise.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace gg::grouped_mm {
#define GEN_PASS_DEF_LOWERELEMENTWISEPASS
#include "gg/Dialect/GroupedMM/Elementwise.h.inc"
} // namespace gg::grouped_mm

using namespace mlir;
using namespace gg::grouped_mm;

namespace {

constexpr int kLongestRun = 16, kBlocks = 4;
/// What a lane loads before it waits. With 1024 threads on a multiprocessor, that keeps the memory
/// busy.
constexpr int kBytesInFlight = 64, kMostInFlight = 8;
/// A transposed tile's side. Below a quarter of it, most lanes would have nothing to move.
constexpr int kSide = 64, kNarrowestTiled = kSide / 4;
constexpr int kMostSharedBytes = 32 * 1024, kWordBytes = 4, kAllBanksBytes = 128;

int heldBytesOf(const Access &access) {
  return int(llvm::divideCeil(getElementBits(access.tensor), 8));
}

/// A part of the loops.
struct Box {
  SmallVector<Int> first, size;
};

/// A read that goes through shared memory.
struct Staged {
  const Access *access;
  /// The elements of one load, and the tile's address.
  int length, address;
};

class Mapper {
public:
  Mapper(const LoopNest &nest, const gg::Target &target)
      : nest(nest), target(target), e(nest.op, target, nest.getBuffers()) {
    orderLoops();
    if (!hasControlFlow(nest))
      stageTransposed();
    length = chooseLength();
  }

  void run() {
    const Box all = measure();
    Box bulk = all;
    bulk.size[inner] = all.size[inner] / length * length;
    if (staged.empty()) {
      walk(bulk, length);
    } else {
      int longest = 1;
      for (const Staged &read : staged)
        longest = std::max(longest, read.length);
      const Bool wide = all.size[inner].min(all.size[*across]) >= kNarrowestTiled;
      bulk.size[inner] = e.select(wide, bulk.size[inner], 0);
      bulk.size[*across] = all.size[*across] / longest * longest;
      walkTiles(bulk);
    }
    walkEdges(all, bulk);
    const int fitting = sharedBytes ? target.multiprocessorSharedBytes / sharedBytes : kBlocks;
    e.finish(std::clamp(fitting, 1, kBlocks));
  }

private:
  bool onGpu() const { return e.lanes > 1; }

  /// Threads follow the first result through memory; if it has no adjacent elements, an input.
  void orderLoops() {
    const AffineMap map = nest.writes.front().map;
    for (const unsigned dim : llvm::seq(map.getNumResults()))
      if (const auto loop = int(map.getDimPosition(dim)); nest.extents[loop] != 1)
        order.push_back(loop);
    inner = order.empty() ? nest.rank() - 1 : order.back();
    for (const Access &access : llvm::concat<const Access>(nest.writes, nest.reads)) {
      const std::optional<int> loop = nest.getContiguousLoop(access);
      const auto varies = [&](int other) { return access.map.isFunctionOfDim(other); };
      if (loop && llvm::all_of(order, varies)) {
        inner = *loop;
        break;
      }
    }
    llvm::erase(order, inner);
    order.push_back(inner);
    for (const Access &read : nest.reads)
      if (!across && isTransposed(read))
        across = nest.getContiguousLoop(read);
  }

  bool isTransposed(const Access &read) const {
    return nest.getContiguousLoop(read).value_or(inner) != inner && read.map.isFunctionOfDim(inner);
  }

  bool isStaged(const Access &read) const {
    return llvm::any_of(staged, [&](const Staged &one) { return one.access == &read; });
  }

  void stageTransposed() {
    auto isShort = [&](int loop) {
      return ShapedType::isStatic(nest.extents[loop]) && nest.extents[loop] < kNarrowestTiled;
    };
    if (!across || isShort(inner) || isShort(*across))
      return;
    for (const Access &read : nest.reads) {
      const int bytes = kSide * kSide * heldBytesOf(read);
      if (nest.getContiguousLoop(read) != across || !isTransposed(read) ||
          sharedBytes + bytes > kMostSharedBytes)
        continue;
      staged.push_back({&read, std::min(getAlignedLength(read.tensor), kLongestRun),
                        e.allocateWords(bytes / kWordBytes)});
      sharedBytes += bytes;
    }
  }

  /// On a GPU a run is one store, so that a warp fills whole sectors with each.
  int chooseLength() const {
    if (hasControlFlow(nest))
      return 1;
    int longest = std::min(kLongestRun, limitRunByExtracts(nest, inner));
    if (const int64_t extent = nest.extents[inner]; ShapedType::isStatic(extent))
      longest = int(llvm::bit_floor(uint64_t(std::clamp<int64_t>(extent, 1, longest))));
    if (!onGpu())
      return longest;
    auto pieceOf = [&](const Access &access, int pieces) {
      return nest.getContiguousLoop(access) == inner ? getAlignedLength(access.tensor) * pieces : 1;
    };
    for (const Access &write : nest.writes)
      longest = std::min(longest, pieceOf(write, 1));
    for (const Access &read : nest.reads) {
      const ElementsAttr constant = getConstant(read.tensor);
      if (!isStaged(read) && read.map.isFunctionOfDim(inner) && !(constant && constant.isSplat()))
        longest = std::min(longest, pieceOf(read, kMostPieces));
    }
    return longest;
  }

  /// The runs that a lane works on at once.
  int chooseBatch(int runLength) const {
    if (hasControlFlow(nest))
      return 1;
    int bytes = 0;
    for (const Access &read : nest.reads)
      if (read.map.isFunctionOfDim(inner)) {
        // However short, a load takes a register.
        const int piece = std::min(runLength, getAlignedLength(read.tensor));
        const bool split = !isStaged(read) && piece * heldBytesOf(read) < kWordBytes;
        bytes += split ? runLength / piece * kWordBytes : runLength * heldBytesOf(read);
      }
    bytes = std::max(bytes, runLength * heldBytesOf(nest.writes.front()));
    // Until it is stored, each run also holds its indices, and each element perhaps a word.
    constexpr int kIndexWords = 16, kValueWords = 32;
    const int most = std::min({kBytesInFlight / bytes, kMostInFlight, kValueWords / runLength,
                               kIndexWords / int(order.size())});
    return int(llvm::bit_floor(unsigned(std::max(most, 1))));
  }

  Box measure() {
    Box all = {SmallVector<Int>(nest.rank(), e(0)), SmallVector<Int>(nest.rank(), e(0))};
    const Access &write = nest.writes.front();
    for (const unsigned dim : llvm::seq(write.map.getNumResults())) {
      const unsigned loop = write.map.getDimPosition(dim);
      const int64_t known = nest.extents[loop];
      const Value tensor = nest.row ? nest.reads.front().tensor : write.tensor;
      // The launch then checks a size that only a constant has.
      if (ShapedType::isStatic(known) && !getConstant(tensor))
        refine(e.bufferOf(tensor), dim, known);
      all.size[loop] = ShapedType::isStatic(known) ? e(known) : e.size(tensor, int(dim));
    }
    return all;
  }

  static void refine(Value buffer, unsigned dim, int64_t size) {
    const auto type = cast<MemRefType>(buffer.getType());
    SmallVector<int64_t> shape(type.getShape());
    shape[dim] = size;
    buffer.setType(MemRefType::Builder(type).setShape(shape));
  }

  /// Reads what the items do not hold yet, runs the body, and stores.
  void compute(MutableArrayRef<Item> items) {
    for (Item &item : items)
      for (const Access &read : nest.reads)
        if (!item.held.contains(read.element))
          item.held.map(read.element, readRun(e, nest, read, item.run));
    emitBody(e, nest, items);
    for (Item &item : items) {
      if (nest.row) {
        const Int row = e(e.convert(item.held.lookup(nest.row), e.getIndexType()));
        item.run.at[0] = row;
        item.active = (row >= 0) & (row < e.size(nest.writes.front().tensor, 0)) & item.active;
      }
      for (auto [write, value] : llvm::zip(nest.writes, nest.yielded))
        writeRun(e, nest, write, item.run, item.held.lookup(value), item.active);
    }
  }

  /// Shares out a box in cells with these sides. `body` is given `batch` cells' first indices, and
  /// whether each exists. One that does not has the indices of the first.
  void shareCells(const Box &box, function_ref<int(int loop)> sideOf, const Worker &worker,
                  int batch, function_ref<void(ArrayRef<Values>, ArrayRef<Value>)> body) {
    const auto extents = llvm::map_to_vector(
        order, [&](int loop) { return Term(box.size[loop].ceilDiv(sideOf(loop))); });
    auto each = [&](ArrayRef<Int> digits, ValueRange) {
      SmallVector<Values> starts(batch, llvm::to_vector_of<Value>(box.first));
      Values exist;
      for (const int cell : llvm::seq(batch)) {
        const ArrayRef<Int> own = digits.slice(cell * order.size(), order.size());
        exist.push_back(cell == 0 ? e.truth(true) : own[0] < extents[0]);
        for (auto [place, loop] : llvm::enumerate(order)) {
          const Int digit = e.select(exist.back(), own[place], digits[place]);
          starts[cell][loop] = digit * sideOf(loop) + box.first[loop];
        }
      }
      body(starts, exist);
      return Values();
    };
    e.share(extents, worker, {}, each, batch);
  }

  /// Consecutive threads take consecutive runs, across the ends of rows.
  void walk(const Box &box, int runLength) {
    if (!onGpu())
      return walkOnHost(box, runLength);
    const Worker block = e.byBlocks();
    const Worker thread = {block.index * e.threads() + e.thread(), block.count * e.threads()};
    shareCells(
        box, [&](int loop) { return loop == inner ? runLength : 1; }, thread,
        chooseBatch(runLength),
        [&](ArrayRef<Values> starts, ArrayRef<Value> exist) {
          SmallVector<Item, 1> items;
          for (auto [at, active] : llvm::zip(starts, exist))
            items.push_back({{at, inner, runLength}, active, {}});
          compute(items);
        });
  }

  /// A worker takes a patch that fits its cache, and shares few lines with another's.
  void walkOnHost(const Box &box, int runLength) {
    const int outer = across.value_or(order.size() > 1 ? order.end()[-2] : -1);
    const int width = across ? kSide : kSide * kSide, height = across ? kSide : kNarrowestTiled;
    auto sideOf = [&](int loop) { return loop == inner ? width : loop == outer ? height : 1; };
    shareCells(box, sideOf, e.byBlocks(), 1, [&](ArrayRef<Values> starts, ArrayRef<Value>) {
      Values at = starts.front();
      auto along = [&](int loop, int step, function_ref<void()> body) {
        const Int end = (e(at[loop]) + sideOf(loop)).min(box.first[loop] + box.size[loop]);
        e.loop(at[loop], end, step, [&](Int index) {
          at[loop] = index;
          body();
        });
      };
      auto line = [&] {
        along(inner, runLength, [&] {
          Item item = {{at, inner, runLength}, e.truth(true), {}};
          compute(item);
        });
      };
      outer < 0 ? line() : along(outer, 1, line);
    });
  }

  /// What lies past the bulk along `inner`, and then what lies past it along `across`.
  void walkEdges(const Box &all, const Box &bulk) {
    Box edge = all;
    edge.first[inner] = bulk.size[inner];
    edge.size[inner] = all.size[inner] - bulk.size[inner];
    if (staged.empty())
      return e.when(edge.size[inner] > 0 & e.truth(length > 1), [&] { walk(edge, 1); });
    e.loop(0, 2, 1, [&](Int turn) {
      const Bool second = turn.is(1);
      edge.first[inner] = e.select(second, 0, edge.first[inner]);
      edge.size[inner] = e.select(second, bulk.size[inner], edge.size[inner]);
      edge.first[*across] = e.select(second, bulk.size[*across], 0);
      edge.size[*across] = all.size[*across] - edge.first[*across];
      e.when(edge.size[inner].min(edge.size[*across]) > 0, [&] { walk(edge, 1); });
    });
  }

  /// The bytes of a staged line that stay together. Lanes that read the same element of different
  /// runs find it in different banks.
  int chunkOf(const Staged &read) const {
    return std::max({kWordBytes, heldBytesOf(*read.access), kAllBanksBytes * length / kSide});
  }

  /// A line of the tile runs along `across`, and is numbered along `inner`.
  Int addressOf(const Staged &read, Int line, Int element) {
    const int bytes = heldBytesOf(*read.access);
    const Int swizzle =
        !onGpu() ? e(0) : line / length * chunkOf(read) % std::min(kSide * bytes, kAllBanksBytes);
    return line * (kSide * bytes) + (element * bytes ^ swizzle) + read.address;
  }

  /// The thread's run number `turn` of a tile, along `loop`. Past the box it repeats the last one.
  struct Cell {
    Item item;
    Int line, element;
  };
  Cell findCell(const Box &box, const Values &start, int loop, int runLength, Term turn) {
    const int other = loop == inner ? *across : inner, perLine = kSide / runLength;
    const Int thread = onGpu() ? e.thread() : e(turn);
    const Int line = e(turn) * (e.threads() / perLine) + thread / perLine;
    const Int element = thread % perLine * runLength;
    const Int along = element + start[loop], down = line + start[other];
    Values at = start;
    at[loop] = along.min(box.size[loop] - runLength);
    at[other] = down.min(box.size[other] - 1);
    return {{{at, loop, runLength}, (along < box.size[loop]) & (down < box.size[other]), {}},
            line,
            element};
  }
  int countTurns(int runLength) const { return kSide * kSide / runLength / e.threads(); }

  /// A tile's lines may lie a power of two apart, and would then crowd each other out of the cache.
  void stageOnHost(const Box &box, const Values &start) {
    for (const Staged &read : staged)
      e.loop(0, countTurns(read.length), 1, [&](Int turn) {
        const Cell cell = findCell(box, start, *across, read.length, turn);
        const Value values =
            toVector(e, readRun(e, nest, *read.access, cell.item.run), read.length);
        e.make<gg::tile::SharedStoreOp>(values, addressOf(read, cell.line, cell.element));
      });
  }

  void stage(const Box &box, const Values &start) {
    if (!onGpu())
      return stageOnHost(box, start);
    SmallVector<std::pair<Value, Value>> stores;
    for (const Staged &read : staged) {
      const int piece = std::min(read.length, chunkOf(read) / heldBytesOf(*read.access));
      for (const int turn : llvm::seq(countTurns(read.length))) {
        const Cell cell = findCell(box, start, *across, read.length, turn);
        const Value values =
            toVector(e, readRun(e, nest, *read.access, cell.item.run), read.length);
        for (int step = 0; step < read.length; step += piece)
          stores.emplace_back(e.slice(values, step, piece),
                              addressOf(read, cell.line, cell.element + step));
      }
    }
    // The loads are under way while the block finishes the tile before.
    e.barrier();
    for (auto [values, address] : stores)
      e.make<gg::tile::SharedStoreOp>(values, address);
    e.barrier();
  }

  Value unstage(const Staged &read, const Cell &cell) {
    const auto type = VectorType::get(1, getHeldType(getElementTypeOrSelf(read.access->tensor)));
    const Int first = addressOf(read, cell.element, cell.line);
    return fromElements(e, llvm::map_to_vector(llvm::seq(length), [&](int step) {
                          const Int address = first + step * kSide * heldBytesOf(*read.access);
                          return elementOf(e, e.make<gg::tile::SharedLoadOp>(type, address), 0);
                        }));
  }

  /// A block loads a tile along `across`, and works on it along `inner`.
  void walkTiles(const Box &box) {
    const int turns = countTurns(length),
              batch = onGpu() ? std::min(turns, chooseBatch(length)) : 1;
    auto sideOf = [&](int loop) { return loop == inner || loop == across ? kSide : 1; };
    shareCells(box, sideOf, e.byBlocks(), 1, [&](ArrayRef<Values> starts, ArrayRef<Value>) {
      stage(box, starts.front());
      e.loop(0, turns, batch, [&](Int first) {
        SmallVector<Item, 1> items;
        for (const int turn : llvm::seq(batch)) {
          Cell cell = findCell(box, starts.front(), inner, length, first + turn);
          for (const Staged &read : staged)
            cell.item.held.map(read.access->element, unstage(read, cell));
          items.push_back(std::move(cell.item));
        }
        compute(items);
      });
    });
  }

  const LoopNest &nest;
  const gg::Target &target;
  RowKernel e;
  /// The loops that may have several iterations, outermost first. The last is `inner`.
  SmallVector<int> order;
  int inner = 0;
  /// The loop along which a transposed input is contiguous.
  std::optional<int> across;
  SmallVector<Staged> staged;
  int sharedBytes = 0;
  /// Of a run in the bulk.
  int length = 1;
};

/// The generic or scatter that makes every tensor of the function but its constants, or null.
Operation *findLoneOp(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return nullptr;
  Operation *found = nullptr;
  for (Operation &op : function.front().without_terminator()) {
    if (op.hasTrait<OpTrait::ConstantLike>())
      continue;
    if (found)
      return nullptr;
    if (llvm::any_of(op.getResultTypes(), llvm::IsaPred<ShapedType>))
      found = &op;
  }
  return isa_and_present<linalg::GenericOp, ScatterOp>(found) ? found : nullptr;
}

struct LowerElementwise : gg::grouped_mm::impl::LowerElementwisePassBase<LowerElementwise> {
  using Base::Base;

  void runOnOperation() override {
    const gg::Target *chosen = gg::findTarget(target.empty() ? "cpu" : StringRef(target));
    if (!chosen) {
      emitError(getOperation()->getLoc(), gg::describeUnknownTarget(target));
      return signalPassFailure();
    }
    for (const func::FuncOp function : gg::tile::collect<func::FuncOp>(getOperation())) {
      Operation *op = findLoneOp(function);
      if (!op)
        continue;
      const FailureOr<LoopNest> nest = LoopNest::of(op);
      if (failed(nest))
        return signalPassFailure();
      Block *block = op->getBlock();
      Mapper(*nest, *chosen).run();
      for (Operation &left : llvm::make_early_inc_range(llvm::reverse(*block)))
        if (isOpTriviallyDead(&left))
          left.erase();
    }
  }
};

} // namespace
