//===- TileEpilogue.cpp - From sums to the tiles that are stored ----------===//

#include "KernelBuilder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace gg::grouped_mm;
using namespace gg::tile;

namespace {

class EpilogueTiler {
public:
  explicit EpilogueTiler(KernelBuilder &builder)
      : builder(builder), e(builder.e), fusion(builder.fusion), rows(builder.tile[M]),
        columns(countValues(fusion.productPart()) == 2 ? builder.firstHalf() : builder.tile[N]) {}

  void run(Value sums) {
    Values values = takeProduct(sums);
    if (fusion.epilogue) {
      for (unsigned index = 1; index < fusion.epilogue->getNumOperands(); ++index)
        values.append(
            read(builder.buffer("input" + Twine(index)), fusion.epilogue.getInputPart(index)));
      values =
          llvm::map_to_vector(inlineRegion(values), [&](Value tile) { return zeroIfEmpty(tile); });
    }
    EncodeOp encoded;
    for (auto [output, matrix] : llvm::zip(fusion.outputs, builder.outputs)) {
      const ArrayRef<Value> own = ArrayRef(values).drop_front(output.first);
      if (output.holds == Output::Holds::Values) {
        write(own, matrix, output.part);
      } else if (output.holds == Output::Holds::Codes) {
        encoded = encode(own.front());
        builder.write(encoded.getCodes(), matrix, rows, columns);
      } else {
        builder.write(encoded.getScales(), matrix, rows, blocks());
      }
    }
  }

private:
  RankedTensorType f32Tile(Interval across) {
    return builder.tileType(rows, across, e.getF32Type());
  }
  Interval doubled() { return {e(columns.start) * 2, e(columns.limit) * 2, columns.size * 2}; }
  Values halves(Value tile, bool interleaved) {
    const Type type = builder.tileType(rows, columns, getElementTypeOrSelf(tile));
    const Value first = e.make<HalfOp>(type, tile, false, interleaved);
    return {first, e.make<HalfOp>(type, tile, true, interleaved)};
  }

  /// The columns of the scales of a result that is quantized.
  Interval blocks() {
    const int64_t block = fusion.quantize.getBlock()[1];
    return {e(columns.start) / block, e(columns.limit).ceilDiv(block), int(columns.size / block)};
  }

  EncodeOp encode(Value tile) {
    QuantizeOp op = fusion.quantize;
    const Value rounded = e.round(tile, getElementTypeOrSelf(op.getInput()));
    const Type codes = builder.tileType(rows, columns, getElementTypeOrSelf(op.getData()));
    const Interval across = {{}, {}, int(columns.size / op.getBlock()[1])};
    const bool whole = op.getInput().getType().getShape().back() % op.getBlock()[1] == 0;
    return e.make<EncodeOp>(codes,
                            builder.tileType(rows, across, getElementTypeOrSelf(op.getScale())),
                            rounded, whole ? Value() : e(columns.limit) - columns.start);
  }

  /// The line of a vector, or of the current group's row of a matrix.
  Value spreadLine(Value buffer, int axis, Interval across) {
    const Interval line = axis == M ? rows : across;
    Values indices = {line.start};
    if (cast<MemRefType>(buffer.getType()).getRank() == 2)
      indices.insert(indices.begin(), builder.group);
    return e.make<SpreadOp>(f32Tile(across), buffer, indices, line.limit, Value(), Axis(axis),
                            indices.size() - 1);
  }

  /// The scales of an operand that are the same all along K.
  Value spreadScales(int operand, Interval across) {
    const Value scale = builder.buffer(operand == 0 ? "lhs_scale" : "rhs_scale");
    const Interval line = operand == M ? rows : across;
    Values indices(cast<MemRefType>(scale.getType()).getRank(), e(0));
    if (indices.size() == 3)
      indices.front() = builder.group;
    const size_t dim = indices.size() - 2 + operand;
    indices[dim] = line.start;
    const int64_t block = DequantizeOp(fusion.sources[operand].dequantize).getBlock()[operand];
    const Value list = builder.buffer(operand == 0 ? "lhs_rows" : "rhs_rows");
    return e.make<SpreadOp>(f32Tile(across), scale, indices, line.limit, list, Axis(operand), dim,
                            block == 0 ? gg::kMaxExtent : block);
  }

  /// An operand's factors for the parts of its axis; null if it has no such.
  Value spreadParts(int operand, Interval across) {
    DequantizeOp op = fusion.sources[operand].dequantize;
    if (!op || !op.getPartedDim())
      return {};
    const ArrayRef<int64_t> parts = op.getFactor().getType().getShape();
    const Interval line = operand == M ? rows : across;
    Values indices = {parts[0] == 1 ? e(0) : builder.group, e(0), e(0)};
    indices[1 + operand] = line.start;
    const int64_t block = parts[1 + operand] == 1
                              ? gg::kMaxExtent
                              : op.getType().getDimSize(1 + operand) / parts[1 + operand];
    return e.make<SpreadOp>(f32Tile(across),
                            builder.buffer(operand == 0 ? "lhs_factor" : "rhs_factor"), indices,
                            line.limit, Value(), Axis(operand), 1 + operand, block);
  }

  /// `alpha` and the operands' other factors as one; null if there are none.
  Value readFactors() {
    const int headroom = builder.headroom[0] + builder.headroom[1];
    Value product = headroom > 0 ? e.number(e.getF32Type(), 1 << headroom) : Value();
    for (const StringRef name : {"lhs_factor", "rhs_factor", "alpha"}) {
      const Value buffer = builder.buffer(name);
      if (!buffer || cast<MemRefType>(buffer.getType()).getRank() != 1)
        continue;
      const bool shared = builder.kernel.describe(buffer).getSymbols() == "_";
      const Value factor = e.make<memref::LoadOp>(buffer, shared ? e(0) : builder.group);
      product = product ? e.make<arith::MulFOp>(product, factor) : factor;
    }
    return product;
  }

  Value zeroIfEmpty(Value tile) {
    if (builder.form != Form::RaggedK)
      return tile;
    const Bool hasRows = e(builder.tile[K].start) < builder.tile[K].limit;
    return e.make<arith::SelectOp>(hasRows, tile,
                                   e.make<SplatOp>(tile.getType(), e.number(e.getF32Type(), 0)));
  }

  /// The matmul's own result, at these columns.
  Value complete(Value sums, Interval across, Value factor) {
    Value value = sums;
    for (const int operand : {0, 1})
      if (fusion.sources[operand].dequantize && !fusion.format(operand).scale)
        value = e.make<arith::MulFOp>(value, spreadScales(operand, across));
    for (const int operand : {0, 1})
      if (const Value parts = spreadParts(operand, across))
        value = e.make<arith::MulFOp>(value, parts);
    if (factor)
      value = e.make<arith::MulFOp>(value, e.make<SplatOp>(f32Tile(across), factor));
    if (const Value bias = builder.buffer("bias"))
      value = e.make<arith::AddFOp>(
          value, spreadLine(bias, builder.form == Form::RaggedN ? M : N, across));
    if (value != sums)
      value = zeroIfEmpty(value);
    if (builder.op.getAccumulate() && !builder.adds)
      value = e.make<arith::AddFOp>(value, readAsF32(builder.outputs[0], across));
    if (fusion.epilogue)
      value = e.round(e.round(value, builder.op.getType().getElementType()), e.getF32Type());
    return value;
  }

  Values takeProduct(Value sums) {
    const Value factor = readFactors();
    if (fusion.productPart() == Part::Concatenated) {
      const Values parts = halves(sums, false);
      const Value first = complete(parts[0], columns, factor);
      return {first, complete(parts[1], builder.secondHalf(columns), factor)};
    }
    const Value product = complete(sums, builder.tile[N], factor);
    return fusion.productPart() == Part::Interleaved ? halves(product, true) : Values{product};
  }

  Value readAsF32(Value matrix, Interval across) {
    return e.round(builder.read(matrix, rows, across), e.getF32Type());
  }

  Values read(Value buffer, Part part) {
    if (part == Part::Row || part == Part::Column)
      return {spreadLine(buffer, part == Part::Row ? M : N, columns)};
    if (part == Part::Interleaved)
      return halves(readAsF32(buffer, doubled()), true);
    Values tiles = {readAsF32(buffer, columns)};
    if (part == Part::Concatenated)
      tiles.push_back(readAsF32(buffer, builder.secondHalf(columns)));
    return tiles;
  }

  void write(ArrayRef<Value> tiles, Value matrix, Part part) {
    constexpr int kRun = EpilogueOp::kSummedColumns;
    Value tile = tiles[0];
    Interval across = columns;
    if (part == Part::Interleaved) {
      across = doubled();
      tile = e.make<JoinOp>(f32Tile(across), tile, tiles[1], true);
    } else if (part == Part::Sums) {
      across = {e(columns.start) / kRun, e(columns.limit).ceilDiv(kRun), columns.size / kRun};
      tile = e.make<SumRunsOp>(f32Tile(across), tile, e(columns.limit) - columns.start);
    }
    builder.write(tile, matrix, rows, across);
    if (part == Part::Concatenated)
      builder.write(tiles[1], matrix, rows, builder.secondHalf(columns));
  }

  /// The region's ops work on tiles as they do on scalars.
  Values inlineRegion(ValueRange arguments) {
    Block &body = *fusion.epilogue.getBody();
    IRMapping tiles;
    tiles.map(body.getArguments(), arguments);
    for (Operation &op : body.without_terminator()) {
      Operation *copy = e.clone(op, tiles);
      for (Value result : copy->getResults())
        result.setType(builder.tileType(rows, columns, result.getType()));
      if (auto constant = dyn_cast<arith::ConstantOp>(copy))
        constant.setValueAttr(DenseElementsAttr::get(cast<ShapedType>(constant.getType()),
                                                     Attribute(constant.getValue())));
    }
    return llvm::map_to_vector(body.getTerminator()->getOperands(),
                               [&](Value yielded) { return tiles.lookup(yielded); });
  }

  KernelBuilder &builder;
  Emitter &e;
  const Fusion &fusion;
  /// The epilogue's elements.
  const Interval rows, columns;
};

} // namespace

void gg::grouped_mm::tileEpilogue(KernelBuilder &builder, Value sums) {
  EpilogueTiler(builder).run(sums);
}
