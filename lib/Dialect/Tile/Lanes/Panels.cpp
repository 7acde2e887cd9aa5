//===- Panels.cpp - Matrices in a CPU worker's scratch memory -------------===//

#include "Panels.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <numeric>

using namespace mlir;
using namespace gg::tile;

namespace {

constexpr int kCacheLine = 64, kLargestBlock = 32;

int bytesOf(Type element) { return int(element.getIntOrFloatBitWidth()) / 8; }

/// An odd number of cache lines, so that steps of this size visit all sets of a cache.
int spread(int bytes) { return int(llvm::divideCeil(bytes, kCacheLine) | 1) * kCacheLine; }

} // namespace

Int Panel::addressOf(Emitter &e, Term row, Term column) const {
  const Int start = e(row) * pitch + address;
  if (strip == 0)
    return start + e(column) * bytesOf(element);
  return start + e(column) / strip * stripBytes + e(column) % strip * bytesOf(element);
}

Value Panel::read(Emitter &e, Term row, Term column, int length) const {
  return e.make<SharedLoadOp>(VectorType::get(length, element), addressOf(e, row, column));
}

void Panel::write(Emitter &e, Term row, Term column, Value vector) const {
  e.make<SharedStoreOp>(vector, addressOf(e, row, column));
}

Panel Panel::as(Type other) const {
  Panel panel = *this;
  panel.element = other;
  return panel;
}

Panel Scratch::allocate(Type element, int rows, int columns, int strip) {
  rows += kLargestBlock;
  columns = int(llvm::alignTo(columns + kLargestBlock / 2, kLargestBlock));
  Panel panel = {element, bytes, spread(columns * bytesOf(element))};
  if (strip == 0) {
    bytes += rows * panel.pitch;
    return panel;
  }
  panel.strip = strip;
  panel.pitch = strip * bytesOf(element);
  panel.stripBytes = spread(rows * panel.pitch);
  bytes += int(llvm::divideCeil(columns, strip)) * panel.stripBytes;
  return panel;
}

Value gg::tile::zip(Emitter &e, Value one, Value other, int unit, bool second) {
  const int64_t length = cast<VectorType>(one.getType()).getNumElements();
  const auto mask = llvm::map_to_vector(llvm::seq(length), [&](int64_t index) {
    const int64_t own = index % 4, taken = own / (int64_t(2) * unit) * unit + own % unit;
    return own / unit % 2 * length + index - own + (second ? 2 : 0) + taken;
  });
  return e.make<vector::ShuffleOp>(one, other, mask);
}

void gg::tile::turn(Emitter &e, const Panel &from, const Panel &to, Term rows, Term columns) {
  constexpr int kSide = 8;
  const Panel source = from.as(e.getF32Type()), target = to.as(e.getF32Type());
  e.loop(0, rows, kSide, [&](Int row) {
    e.loop(0, columns, kSide, [&](Int column) {
      // Loads bring the corners of 4 x 4 to their places, and shuffles turn each.
      for (const int half : {0, 4}) {
        const Values in = llvm::map_to_vector(llvm::seq(4), [&](int index) {
          const Value upper = source.read(e, row + index, column + half, 4);
          return e.join({upper, source.read(e, row + (index + 4), column + half, 4)});
        });
        for (int index = 0; index < 4; ++index) {
          const Value low = zip(e, in[0], in[1], 1, index >= 2),
                      high = zip(e, in[2], in[3], 1, index >= 2);
          target.write(e, column + (half + index), row, zip(e, low, high, 2, index % 2));
        }
      }
    });
  });
}

Int gg::tile::countInside(Emitter &e, const Window &window, int dim, int size) {
  if (window.mask[dim] == Mask::None)
    return e(size);
  return (e(window.limit[dim]) - window.start(dim)).max(0).min(size);
}

Window gg::tile::unbounded(Window window) {
  window.mask = {Mask::None, Mask::None};
  return window;
}

Operand::Operand(LoadOp load, int axis)
    : window(load.getWindow()), axis(axis), lines(int(load.getType().getDimSize(axis))),
      depth(int(load.getType().getDimSize(1 - axis))), aligned(kLargestBlock) {
  auto view = window.buffer.getDefiningOp<ScaledOp>();
  const int inner = window.contiguous();
  if (window.bits() < 8 || (view && view.getScale() && view.getBlock()[inner] > 1))
    aligned = std::max(window.multiple,
                       int(std::gcd(getKnownMultiple(window.start(inner)), kLargestBlock)));
}

Operand Operand::from(Emitter &e, Int k, int length) const {
  Operand part = *this;
  part.depth = length;
  part.window.start(1 - axis) = k + window.start(1 - axis);
  if (depth % length != 0) {
    part.window.limit[1 - axis] = depthInside(e) + window.start(1 - axis);
    part.window.mask[1 - axis] = Mask::Zero;
  }
  return part;
}

Int Operand::countLines(Emitter &e) const {
  return window.mask[axis] == Mask::Any ? linesInside(e) : e(lines);
}

int Operand::chooseRun(int lanes) const {
  return std::max(lanes, std::min(aligned, gg::kVectorBytes * 8 / window.bits()));
}

Value Operand::read(Emitter &e, Term row, Term column, int length, Type element) const {
  const int inner = window.contiguous();
  const Piece run = Piece::run(along<Value>(inner, e(column), e(row)), {0, 0}, inner, length);
  Fetched fetched = fetchPiece(e, unbounded(window), run, aligned);
  if (!scaled)
    fetched.scales.clear();
  return fetched.finish(e, window, element);
}

void Operand::touch(Emitter &e, Term row, Term column) const {
  if (window.rows())
    return;
  const Address at =
      locate(e, unbounded(window), along<Value>(window.contiguous(), e(column), e(row)), {0, 0});
  e.make<TouchOp>(at.buffer, at.indices, at.own[0], at.own[1], at.active);
}

void gg::tile::pack(Emitter &e, const Operand &operand, const Panel &panel,
                    const Packing &packing) {
  const Window &window = operand.window;
  const int inner = window.contiguous(), lanes = packing.lanes, run = operand.chooseRun(lanes);
  const Type element = packing.element ? packing.element : panel.element;
  const Int lines = operand.linesInside(e), depth = operand.depthInside(e);
  const Int rows = operand.alongK() ? lines : depth,
            columns = (operand.alongK() ? depth : lines).min(packing.columns);
  auto encode = [&](Value values) { return packing.encode ? packing.encode(values) : values; };
  auto fillerPast = [&](int dim) {
    const double value = window.mask[dim] == Mask::Any ? kAnything : 0;
    return encode(e.number(VectorType::get(lanes, element), value));
  };

  e.loop(0, packing.rows, 1, [&](Int own) {
    const Int row = own + packing.first;
    const Bool inside = row < rows;
    const Int valid = e.select(inside, columns, 0), whole = valid / run * run;
    e.loop(0, whole, run, [&](Int column) {
      if (packing.ahead > 0)
        operand.touch(e, row + packing.ahead, column);
      const Value values = encode(operand.read(e, row, column, run, element));
      for (int first = 0; first < run; first += lanes)
        panel.write(e, own, column + first, e.slice(values, first, lanes));
    });
    const Value filler = e.make<arith::SelectOp>(inside, fillerPast(inner), fillerPast(1 - inner));
    e.loop(whole, packing.columns, lanes, [&](Int column) { panel.write(e, own, column, filler); });
    const int size = operand.alongK() ? operand.depth : operand.lines;
    if (size % run != 0 || window.mask[inner] != Mask::None || !getConstantIntValue(Value(columns)))
      e.loop(whole, valid, 1, [&](Int column) {
        panel.write(e, own, column, encode(operand.read(e, row, column, 1, element)));
      });
  });
}
