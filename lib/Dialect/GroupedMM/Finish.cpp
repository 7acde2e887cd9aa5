//===- Finish.cpp - From a tile of sums to the tiles that are stored ------===//

#include "Frame.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace gg::grouped_mm;
using namespace gg::tile;

namespace {

class Finisher {
public:
  explicit Finisher(Frame &frame)
      : frame(frame), e(frame.e), fusion(frame.fusion), rows(frame.tile[M]),
        columns(countValues(fusion.productPart()) == 2 ? frame.firstHalf() : frame.tile[N]) {}

  void run(Value sums) {
    Values values = takeProduct(sums);
    if (fusion.epilogue) {
      for (unsigned index = 1; index < fusion.epilogue->getNumOperands(); ++index)
        values.append(
            read(frame.buffer("input" + Twine(index)), fusion.epilogue.getInputPart(index)));
      values =
          llvm::map_to_vector(inlineRegion(values), [&](Value tile) { return zeroIfEmpty(tile); });
    }
    ArrayRef<Value> rest = values;
    for (auto [output, matrix] : llvm::zip(fusion.outputs, frame.outputs)) {
      write(rest, matrix, output.part);
      rest = rest.drop_front(countValues(output.part));
    }
  }

private:
  RankedTensorType f32Tile(Stretch across) { return frame.tileType(rows, across, e.getF32Type()); }
  Stretch doubled() { return {e(columns.start) * 2, e(columns.limit) * 2, columns.size * 2}; }
  Values halves(Value tile, bool interleaved) {
    const Type type = frame.tileType(rows, columns, getElementTypeOrSelf(tile));
    const Value first = e.make<HalfOp>(type, tile, false, interleaved);
    return {first, e.make<HalfOp>(type, tile, true, interleaved)};
  }

  /// The line of a vector, or of the current group's row of a matrix.
  Value spreadLine(Value buffer, int axis, Stretch across) {
    const Stretch line = axis == M ? rows : across;
    Values indices = {line.start};
    if (cast<MemRefType>(buffer.getType()).getRank() == 2)
      indices.insert(indices.begin(), frame.group);
    return e.make<SpreadOp>(f32Tile(across), buffer, indices, line.limit, Axis(axis),
                            indices.size() - 1);
  }

  /// The scales of an operand that are the same all along K.
  Value spreadScales(int operand, Stretch across) {
    const Value scale = frame.buffer(operand == 0 ? "lhs_scale" : "rhs_scale");
    const Stretch line = operand == M ? rows : across;
    Values indices(cast<MemRefType>(scale.getType()).getRank(), e(0));
    if (indices.size() == 3)
      indices.front() = frame.group;
    const size_t dim = indices.size() - 2 + operand;
    indices[dim] = line.start;
    const int64_t block = DequantizeOp(fusion.sources[operand].dequantize).getBlock()[operand];
    return e.make<SpreadOp>(f32Tile(across), scale, indices, line.limit, Axis(operand), dim,
                            block == 0 ? gg::kMaxExtent : block);
  }

  /// `alpha` and the operands' factors as one; null if there are none.
  Value readFactors() {
    const int headroom = frame.headroom[0] + frame.headroom[1];
    Value product = headroom > 0 ? e.number(e.getF32Type(), 1 << headroom) : Value();
    for (const StringRef name : {"lhs_factor", "rhs_factor", "alpha"}) {
      const Value buffer = frame.buffer(name);
      if (!buffer)
        continue;
      const bool shared = frame.kernel.describe(buffer).getSymbols() == "_";
      const Value factor = e.make<memref::LoadOp>(buffer, shared ? e(0) : frame.group);
      product = product ? e.make<arith::MulFOp>(product, factor) : factor;
    }
    return product;
  }

  Value zeroIfEmpty(Value tile) {
    if (frame.form != Form::RaggedK)
      return tile;
    const Bool hasRows = e(frame.tile[K].start) < frame.tile[K].limit;
    return e.make<arith::SelectOp>(hasRows, tile,
                                   e.make<SplatOp>(tile.getType(), e.number(e.getF32Type(), 0)));
  }

  /// The matmul's own result, at these columns.
  Value complete(Value sums, Stretch across, Value factor) {
    Value value = sums;
    for (const int operand : {0, 1})
      if (fusion.sources[operand].dequantize && !fusion.format(operand).scale)
        value = e.make<arith::MulFOp>(value, spreadScales(operand, across));
    if (factor)
      value = e.make<arith::MulFOp>(value, e.make<SplatOp>(f32Tile(across), factor));
    if (const Value bias = frame.buffer("bias"))
      value = e.make<arith::AddFOp>(value,
                                    spreadLine(bias, frame.form == Form::RaggedN ? M : N, across));
    if (value != sums)
      value = zeroIfEmpty(value);
    if (frame.op.getAccumulate())
      value = e.make<arith::AddFOp>(value, readAsF32(frame.outputs[0], across));
    if (fusion.epilogue)
      value = e.round(e.round(value, frame.op.getType().getElementType()), e.getF32Type());
    return value;
  }

  Values takeProduct(Value sums) {
    const Value factor = readFactors();
    if (fusion.productPart() == Part::Concatenated) {
      const Values parts = halves(sums, false);
      const Value first = complete(parts[0], columns, factor);
      return {first, complete(parts[1], frame.secondHalf(columns), factor)};
    }
    const Value product = complete(sums, frame.tile[N], factor);
    return fusion.productPart() == Part::Interleaved ? halves(product, true) : Values{product};
  }

  Value readAsF32(Value matrix, Stretch across) {
    return e.round(frame.read(matrix, rows, across), e.getF32Type());
  }

  Values read(Value buffer, Part part) {
    if (part == Part::Row || part == Part::Column)
      return {spreadLine(buffer, part == Part::Row ? M : N, columns)};
    if (part == Part::Interleaved)
      return halves(readAsF32(buffer, doubled()), true);
    Values tiles = {readAsF32(buffer, columns)};
    if (part == Part::Concatenated)
      tiles.push_back(readAsF32(buffer, frame.secondHalf(columns)));
    return tiles;
  }

  void write(ArrayRef<Value> tiles, Value matrix, Part part) {
    constexpr int kRun = EpilogueOp::kSummedColumns;
    Value tile = tiles[0];
    Stretch across = columns;
    if (part == Part::Interleaved) {
      across = doubled();
      tile = e.make<JoinOp>(f32Tile(across), tile, tiles[1], true);
    } else if (part == Part::Sums) {
      across = {e(columns.start) / kRun, e(columns.limit).ceilDiv(kRun), columns.size / kRun};
      tile = e.make<SumRunsOp>(f32Tile(across), tile, e(columns.limit) - columns.start);
    }
    frame.write(tile, matrix, rows, across);
    if (part == Part::Concatenated)
      frame.write(tiles[1], matrix, rows, frame.secondHalf(columns));
  }

  /// The region's ops work on tiles as they do on scalars.
  Values inlineRegion(ValueRange arguments) {
    Block &body = *fusion.epilogue.getBody();
    IRMapping tiles;
    tiles.map(body.getArguments(), arguments);
    for (Operation &op : body.without_terminator()) {
      Operation *copy = e.clone(op, tiles);
      for (Value result : copy->getResults())
        result.setType(frame.tileType(rows, columns, result.getType()));
      if (auto constant = dyn_cast<arith::ConstantOp>(copy))
        constant.setValueAttr(DenseElementsAttr::get(cast<ShapedType>(constant.getType()),
                                                     Attribute(constant.getValue())));
    }
    return llvm::map_to_vector(body.getTerminator()->getOperands(),
                               [&](Value yielded) { return tiles.lookup(yielded); });
  }

  Frame &frame;
  Emitter &e;
  const Fusion &fusion;
  /// The epilogue's elements.
  const Stretch rows, columns;
};

} // namespace

void gg::grouped_mm::finishTile(Frame &frame, Value sums) { Finisher(frame).run(sums); }
