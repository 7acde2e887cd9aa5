//===- Epilogue.cpp - What lies between the sums and the stores -----------===//

#include "Epilogue.h"

#include "gg/Dialect/Tile/Encode.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace gg::tile;

static int columnsOf(Value tile) { return int(cast<ShapedType>(tile.getType()).getDimSize(1)); }

Outputs::Outputs(ArrayRef<StoreOp> all)
    : stores(all), runDim(stores.front().getWindow().contiguous()) {
  trace(llvm::map_to_vector(stores, [](StoreOp store) -> Value { return store.getValue(); }));
}

void Outputs::trace(const Values &results) {
  shape = {int(cast<ShapedType>(results[0].getType()).getDimSize(0)), columnsOf(results[0])};
  SetVector<Value> found(results.begin(), results.end());
  for (size_t index = 0; index < found.size(); ++index) {
    const Value tile = found[index];
    Operation *op = tile.getDefiningOp();
    if (!isa<RankedTensorType>(tile.getType()))
      continue;
    if (isa_and_present<HalfOp, JoinOp, SumRunsOp, EncodeOp>(op)) {
      shape[1] = columnsOf(isa<HalfOp>(op) ? tile : op->getOperand(0));
      runDim = 1;
      mixesColumns = true;
      found.insert_range(op->getOperands());
    } else if (isa_and_present<LoadOp, SpreadOp>(op)) {
      inputs.push_back(tile);
    } else if (op && op->hasTrait<OpTrait::Elementwise>()) {
      found.insert_range(op->getOperands());
    } else if (!isa_and_present<SplatOp, arith::ConstantOp>(op)) {
      severalSums |= bool(std::exchange(sums, tile));
      continue;
    }
    tiles.push_back(tile);
  }
}

LogicalResult Outputs::verify(Operation *user) const {
  if (severalSums)
    return user->emitOpError("needs a tile that is computed from the sums of one K loop");
  const int usual = shape[1];
  auto fits = [&](Value tile) {
    const auto type = cast<ShapedType>(tile.getType());
    Operation *op = tile.getDefiningOp();
    if (!type.hasStaticShape() || type.getRank() != 2 || type.getDimSize(0) != shape[0])
      return false;
    if (isa_and_present<HalfOp, JoinOp, SumRunsOp, EncodeOp>(op))
      return columnsOf(isa<HalfOp>(op) ? tile : op->getOperand(0)) == usual;
    return columnsOf(tile) == usual ||
           (mixesColumns && (columnsOf(tile) == 2 * usual || columnsOf(tile) * kRun == usual));
  };
  if (!llvm::all_of(tiles, fits) || (sums && !fits(sums)) || shape[runDim] % kRun != 0)
    return user->emitOpError("needs tiles that line up with the same elements");
  for (const Value tile : tiles) {
    Operation *op = tile.getDefiningOp();
    auto half = dyn_cast<HalfOp>(op);
    if (auto join = dyn_cast<JoinOp>(op); join && !join.getInterleaved())
      return op->emitOpError("can be stored only if it interleaves");
    if (half && !half.getInterleaved() && half.getValue() != sums &&
        !half.getValue().getDefiningOp<SplatOp>())
      return op->emitOpError("parts only sums in halves, unless they are interleaved");
    if (auto constant = dyn_cast<arith::ConstantOp>(op);
        constant && !isa<SplatElementsAttr>(constant.getValue()))
      return op->emitOpError("must have one value for the whole tile");
  }
  return success();
}

SmallVector<Outputs, 1> Outputs::of(KernelOp kernel) {
  return llvm::to_vector_of<Outputs, 1>(collectByBlock<StoreOp>(kernel));
}

void Epilogue::moveTo(const Piece &elements, SumsReader reader) {
  if (elements.origin != current.origin)
    lines.clear();
  known.clear();
  current = elements;
  readSums = std::move(reader);
}

Piece Epilogue::pieceOf(Value tile) {
  const int columns = columnsOf(tile), usual = outputs.shape[1];
  if (columns == usual)
    return current;
  const Int start = e(current.origin[1]);
  const Offset first = current.elements.front();
  return Piece::run({current.origin[0], columns > usual ? start * 2 : start / (usual / columns)},
                    {first[0], first[1] * columns / usual}, 1,
                    std::max(1, current.size() * columns / usual));
}

Address Epilogue::locateInLine(SpreadOp op, Point origin, int offset) {
  const int axis = int(op.getAxis()), block = int(op.getBlock());
  const Int start = e(op.getIndices()[op.getDim()]), own = e(origin[axis]) + offset;
  const Bool inside = e(op.getLimit()) - start - origin[axis] > offset;
  const int dim = int(op.getDim() + 2 - op.getIndices().size());
  Address address = {op.getBuffer(), op.getIndices(),
                     along<Value>(dim, (start % block + own) / block, e(0)), inside};
  address.indices[op.getDim()] = start / block;
  if (op.getRows())
    address.redirect(e, int(op.getDim()), lookUpRow(e, op.getRows(), start, own, inside));
  return address;
}

Values Epilogue::fetch(Value input) {
  const Piece piece = pieceOf(input);
  if (auto load = input.getDefiningOp<LoadOp>())
    return {loadPiece(e, load.getWindow(), piece, load.getWindow().vectorLength())};

  auto op = input.getDefiningOp<SpreadOp>();
  const int axis = int(op.getAxis());
  Values values;
  for (const Offset offset : piece.elements) {
    Value &value = lines[{op, offset[axis]}];
    if (!value)
      value = locateInLine(op, piece.origin, offset[axis]).load(e, 1);
    values.push_back(value);
  }
  return values;
}

void Epilogue::provide(Value input, ValueRange fetched) {
  const Value all = e.join(Values(fetched));
  auto line = input.getDefiningOp<SpreadOp>();
  known[input] = line ? decode(e, all, getElementTypeOrSelf(line.getBuffer())) : all;
}

Value Epilogue::evaluate(Value tile) {
  if (!isa<RankedTensorType>(tile.getType()))
    return tile;
  if (!known.contains(tile)) {
    const Value piece = compute(tile);
    known[tile] = piece;
  }
  return known[tile];
}

Value Epilogue::compute(Value tile) {
  if (tile == outputs.sums)
    return readSums(pieceOf(tile));
  if (llvm::is_contained(outputs.inputs, tile)) {
    provide(tile, fetch(tile));
    return known[tile];
  }
  Operation *op = tile.getDefiningOp();
  if (auto encoded = dyn_cast<EncodeOp>(op)) {
    encode(encoded);
    return known[tile];
  }
  const int size = current.size() * columnsOf(tile) / outputs.shape[1];
  const auto type = VectorType::get(size, getElementTypeOrSelf(tile));
  if (auto splat = dyn_cast<SplatOp>(op))
    return e.createOrFold<vector::BroadcastOp>(type, splat.getValue());
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return e.make<arith::ConstantOp>(
        cast<DenseElementsAttr>(constant.getValue()).resizeSplat(type));
  if (auto sum = dyn_cast<SumRunsOp>(op))
    return sumRun(sum);

  SmallVector<std::pair<Value, int>> elements;
  if (auto join = dyn_cast<JoinOp>(op)) {
    for (int index = 0; index < size; ++index)
      elements.emplace_back(evaluate(join->getOperand(index % 2)), index / 2);
    return e.gather(elements);
  }
  auto half = dyn_cast<HalfOp>(op);
  if (!half)
    return computeElementwise(cast<OpResult>(tile));
  if (half.getInterleaved()) {
    for (int index = 0; index < size; ++index)
      elements.emplace_back(evaluate(half.getValue()), 2 * index + int(half.getSecond()));
    return e.gather(elements);
  }
  // Only sums are halved in this way, or the zeros that stand for those of an empty K.
  if (half.getValue() != outputs.sums)
    return e.slice(evaluate(half.getValue()), 0, size);
  const Offset shift = {0, half.getSecond() ? outputs.shape[1] : 0};
  return readSums(Piece::run(current.origin, current.elements.front() + shift, 1, size));
}

Value Epilogue::computeElementwise(OpResult tile) {
  const Values operands = llvm::map_to_vector(tile.getOwner()->getOperands(),
                                              [&](Value operand) { return evaluate(operand); });
  Operation *copy = e.clone(*tile.getOwner());
  copy->setOperands(operands);
  const int size = current.size() * columnsOf(tile) / outputs.shape[1];
  for (Value result : copy->getResults())
    result.setType(VectorType::get(size, getElementTypeOrSelf(result)));
  return copy->getResult(tile.getResultNumber());
}

Value Epilogue::sumRun(SumRunsOp op) {
  const Value run = evaluate(op.getValue()), zero = e.number(e.getF32Type(), 0);
  const Int room = e(op.getCount()) - current.origin[1];
  Value total;
  for (auto [index, offset] : llvm::enumerate(current.elements)) {
    const Value term = e.make<arith::SelectOp>(
        room > offset[1], e.make<vector::ExtractOp>(run, int64_t(index)), zero);
    total = total ? e.make<arith::AddFOp>(total, term) : term;
  }
  return e.make<vector::FromElementsOp>(VectorType::get(1, total.getType()), total);
}

Value Epilogue::readBits(EncodeOp op) {
  const unsigned bits = op.getValue().getType().getElementTypeBitWidth();
  const Value run = e.bitsAs(evaluate(op.getValue()), e.getIntegerType(bits));
  if (!op.getCount())
    return run;
  const Bool counts = e(op.getCount()) - current.origin[1] > current.elements.front()[1];
  return e.make<arith::SelectOp>(counts, run, e.number(run.getType(), 0));
}

Int Epilogue::findOwnLargest(EncodeOp op) {
  return largestOf(e, getElementTypeOrSelf(op.getValue()), readBits(op));
}

/// Each run of a block has the block's scale, and stores it.
void Epilogue::encode(EncodeOp op) {
  const Type stored = getElementTypeOrSelf(op.getScales());
  BlockEncoder encoder(e, getElementTypeOrSelf(op.getValue()), getElementTypeOrSelf(op.getCodes()),
                       stored);
  const BlockEncoder::Scale scale =
      encoder.chooseScale(findLargest(op, findOwnLargest(op)), e.truth(true));
  const Value codes = encoder.encode(readBits(op), scale);
  known[op.getCodes()] = codes;
  known[op.getScales()] =
      e.splat(stored.isF32() ? e.toNumber(scale.bits) : e.convert(scale.bits, e.getI8Type()), 1);
}
