//===- Access.cpp - A thread's accesses to global memory ------------------===//

#include "gg/Dialect/Tile/Access.h"

#include "gg/Target/Staging.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <numeric>

using namespace mlir;
using namespace gg::tile;

Piece Piece::run(Point origin, Offset first, int dim, int length) {
  Piece piece{origin, {}};
  for (int index = 0; index < length; ++index)
    piece.elements.push_back(first + along(dim, index, 0));
  return piece;
}

int Piece::runLength(int dim, int longest) const {
  int length = 1;
  while (2 * length <= std::min(longest, size()) &&
         elements[length] == elements[0] + along(dim, length, 0))
    length *= 2;
  return length;
}

Bool gg::tile::isInside(Emitter &e, const Window &window, Point origin, Offset offset, int dim) {
  const Bool kept = window.skip && window.skipped == dim
                        ? e(window.skip) - origin[dim] <= offset[dim]
                        : e.truth(true);
  if (window.mask[dim] == Mask::None)
    return kept;
  // All of a lane's accesses compare a constant with this one value.
  const Int room = e(window.limit[dim]) - window.start(dim) - origin[dim];
  return (room > offset[dim]) & kept;
}

Bool gg::tile::isInside(Emitter &e, const Window &window, Point origin, Offset offset) {
  const Bool row = isInside(e, window, origin, offset, 0);
  return row & isInside(e, window, origin, offset, 1);
}

Bool gg::tile::hasWholeRuns(Emitter &e, const Window &window, int length, int size) {
  if (window.vectorLength() >= length || window.alignedLength() < length)
    return e.truth(window.vectorLength() >= length);
  const Int start = e(window.start(window.contiguous())),
            limit = e(window.limit[window.contiguous()]);
  const Bool ends = (limit % length).is(0) | (limit - start >= size);
  return (start % length).is(0) & ends;
}

VectorType gg::tile::carrierOf(Type element, int length) {
  const unsigned bits = element.getIntOrFloatBitWidth();
  if (bits > 8)
    return VectorType::get(length, element);
  return VectorType::get(int64_t(llvm::divideCeil(length * bits, 8)),
                         IntegerType::get(element.getContext(), 8));
}

Value gg::tile::decode(Emitter &e, Value vector, Type element) {
  const unsigned bits = element.getIntOrFloatBitWidth();
  if (bits > 8)
    return e.round(vector, e.getF32Type());
  const int64_t length = cast<VectorType>(vector.getType()).getNumElements() * 8 / bits;
  return e.make<DecodeOp>(VectorType::get(length, e.getF32Type()), vector, element);
}

Value gg::tile::widenBits(Emitter &e, Value bits, Type element) {
  const auto length = int(cast<VectorType>(bits.getType()).getNumElements());
  if (!element.isBF16() || length == 1)
    return e.round(e.bitsAs(bits, element), e.getF32Type());
  // A bf16 is the upper half of its f32: one instruction for each, where a back end may take two.
  const auto type = VectorType::get(length / 2, e.getI32Type());
  const Value words = e.reinterpret(bits, type);
  const std::array<Value, 2> halves = {e.make<arith::ShLIOp>(words, e.number(type, 16)),
                                       e.make<arith::AndIOp>(words, e.number(type, -0x10000))};
  const auto inTurn = llvm::map_to_vector(
      llvm::seq(length), [&](int index) { return std::pair(halves[index % 2], index / 2); });
  return e.bitsAs(e.gather(inTurn), e.getF32Type());
}

Value Address::load(Emitter &e, int length) const {
  return load(e, carrierOf(getElementTypeOrSelf(buffer), length));
}

Value Address::load(Emitter &e, VectorType type) const {
  return e.make<GlobalLoadOp>(type, buffer, indices, own[0], own[1], active, far);
}

void Address::store(Emitter &e, Value vector) const {
  e.make<GlobalStoreOp>(buffer, indices, own[0], own[1], active, vector, far);
}

void Address::redirect(Emitter &e, int dim, Int row) {
  const Value rows = e.createOrFold<memref::DimOp>(buffer, dim);
  indices[dim] = e(0);
  own[dim + 2 - indices.size()] = row;
  active = (row >= 0) & (row < rows) & active;
  far = true;
}

Int gg::tile::locateInSwizzledTile(Int row, Int block) {
  return row % 32 * 16 + row % gg::kSwizzledRows / 32 * 4 + block % gg::kSwizzledBlocks;
}

Int gg::tile::lookUpRow(Emitter &e, Value list, Value start, Value own, Value active) {
  const Address entry = {list, {start}, {e(0), own}, active};
  return e(e.convert(e.make<vector::ExtractOp>(entry.load(e, 1), 0), e.getIndexType()));
}

Address gg::tile::locate(Emitter &e, const Window &window, Point origin, Offset offset) {
  const Point own = {e(origin[0]) + offset[0], e(origin[1]) + offset[1]};
  Address address = {window.stored(), Values(window.indices.begin(), window.indices.end()), own,
                     isInside(e, window, origin, offset)};
  if (!window.rows())
    return address;
  const int dim = 1 - window.contiguous();
  const Bool listed = isInside(e, window, origin, offset, dim);
  address.redirect(e, dim, lookUpRow(e, window.rows(), window.start(dim), own[dim], listed));
  return address;
}

Address gg::tile::locateScale(Emitter &e, const Window &window, Point origin, Offset offset) {
  auto view = window.buffer.getDefiningOp<ScaledOp>();
  Address address = locate(e, window, origin, offset);
  address.buffer = view.getScale();
  const MutableArrayRef<Value> start = MutableArrayRef(address.indices).take_back(2);
  for (const int dim : {0, 1}) {
    const int64_t block = view.getBlock()[dim];
    if (block == 1)
      continue;
    const Int first = block == 0 ? e(0) : e(start[dim]) / block;
    address.own[dim] = block == 0 ? e(0) : (e(start[dim]) % block + address.own[dim]) / block;
    start[dim] = first;
  }
  if (!view.getSwizzled())
    return address;

  const int dim = view.getBlock()[0] == 1 ? 0 : 1;
  const Int row = e(start[dim]) + address.own[dim],
            block = e(start[1 - dim]) + address.own[1 - dim];
  address.indices.pop_back_n(2);
  address.indices.append({row / gg::kSwizzledRows, block / gg::kSwizzledBlocks, e(0)});
  address.own = {e(0), locateInSwizzledTile(row, block)};
  address.far = true;
  return address;
}

/// One FP4 code, wherever it lies, in the low or the `high` nibble of a byte.
static Value loadNibble(Emitter &e, Address address, int dim, bool high) {
  Value &start = address.indices.end()[dim - 2];
  const Int at = e(start) % 2 + address.own[dim];
  start = e(start) / 2 * 2;
  address.own[dim] = at / 2 * 2;
  const Value byte = address.load(e, 1);
  auto constant = [&](int number) { return e.number(byte.getType(), number); };
  const Value code =
      e.make<arith::SelectOp>((at % 2).is(0), e.make<arith::AndIOp>(byte, constant(15)),
                              e.make<arith::ShRUIOp>(byte, constant(4)));
  return high ? e.make<arith::ShLIOp>(code, constant(4)) : code;
}

Fetched gg::tile::fetchPiece(Emitter &e, const Window &window, const Piece &piece, int longest,
                             Value wanted) {
  auto view = window.buffer.getDefiningOp<ScaledOp>();
  // FP4 that stays packed is contiguous along K, whose bounds are all even.
  const int length = piece.runLength(window.contiguous(),
                                     !view && window.bits() == 4 ? std::max(2, longest) : longest);
  auto narrowed = [&](Address address) {
    if (wanted)
      address.active = Bool(e, address.active) & wanted;
    return address;
  };
  Values runs;
  for (int first = 0; first < piece.size(); first += length) {
    const Address address = narrowed(locate(e, window, piece.origin, piece.elements[first]));
    if (length * window.bits() >= 8)
      runs.push_back(address.load(e, length));
    else if (first % 2 == 0)
      runs.push_back(loadNibble(e, address, window.contiguous(), false));
    else
      runs.back() =
          e.make<arith::OrIOp>(runs.back(), loadNibble(e, address, window.contiguous(), true));
  }
  Fetched fetched = {e.join(runs), {}, piece.size()};
  if (view && view.getScale()) {
    const int share = std::gcd(length, int(view.getBlock()[window.contiguous()]));
    for (int first = 0; first < piece.size(); first += share) {
      Address address = narrowed(locateScale(e, window, piece.origin, piece.elements[first]));
      fetched.scales.push_back(address.load(e, 1));
      address.buffer = view.getZero();
      if (address.buffer)
        fetched.zeros.push_back(address.load(e, 1));
    }
  }
  return fetched;
}

Value Fetched::finish(Emitter &e, const Window &window, Type element) const {
  auto view = window.buffer.getDefiningOp<ScaledOp>();
  if (!view)
    return window.bits() > 8 ? e.round(data, element) : data;
  Value values = e.slice(decode(e, data, getElementTypeOrSelf(view.getData())), 0, size);
  if (!zeros.empty()) {
    SmallVector<std::pair<Value, int>> shifts;
    for (const Value zero : zeros) {
      const Value given = e.make<arith::UIToFPOp>(VectorType::get(1, e.getF32Type()), zero);
      shifts.append(size / zeros.size(),
                    {e.make<arith::SubFOp>(e.number(given.getType(), kUsualZero), given), 0});
    }
    values = e.make<arith::AddFOp>(values, e.gather(shifts));
  }
  if (scales.empty() && view.getHeadroom() > 0)
    values =
        e.make<arith::MulFOp>(values, e.number(values.getType(), 1.0 / (1 << view.getHeadroom())));
  if (!scales.empty()) {
    SmallVector<std::pair<Value, int>> factors;
    for (const Value scale : scales) {
      const Value factor = decode(e, scale, getElementTypeOrSelf(view.getScale()));
      const Value less = e.number(factor.getType(), 1.0 / (1 << view.getHeadroom()));
      factors.append(size / scales.size(), {e.createOrFold<arith::MulFOp>(factor, less), 0});
    }
    values = e.make<arith::MulFOp>(values, e.gather(factors));
  }
  return e.round(values, element);
}

Value gg::tile::loadPiece(Emitter &e, const Window &window, const Piece &piece, int longest) {
  return fetchPiece(e, window, piece, longest)
      .finish(e, window, window.buffer.getType().getElementType());
}

void gg::tile::storePiece(Emitter &e, const Window &window, const Piece &piece, int longest,
                          Value value) {
  const int packed = window.bits() < 8 ? 2 : 1;
  const int length = piece.runLength(window.contiguous(), std::max(packed, longest));
  for (int first = 0; first < piece.size(); first += length) {
    const Address at = locate(e, window, piece.origin, piece.elements[first]);
    at.store(e, e.slice(value, first / packed, length / packed));
  }
}
