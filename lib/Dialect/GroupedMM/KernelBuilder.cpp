//===- KernelBuilder.cpp - A matmul's kernel while it is tiled ------------===//

#include "KernelBuilder.h"

#include "KernelBuffers.h"
#include "gg/Dialect/GroupedMM/ConfigModel.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace gg::grouped_mm;
using namespace gg::tile;

namespace {

constexpr StringLiteral kSymbols = "MNKG";

/// A dimension is static if any tensor says how long it is.
MemRefType typeOf(const Buffer &buffer, Extents known) {
  const auto tensor = cast<RankedTensorType>(buffer.value.getType());
  SmallVector<int64_t> shape(tensor.getShape());
  for (auto [size, symbol, block] : llvm::zip(shape, buffer.symbols, buffer.blocks))
    if (kSymbols.contains(symbol) && ShapedType::isStatic(known[symbol]))
      size = llvm::divideCeilSigned(known[symbol], block);
  return getBufferType(buffer, shape);
}

Value viewRows(Emitter &e, Value matrix, Value rows) {
  const auto type = cast<MemRefType>(matrix.getType());
  SmallVector<int64_t> shape(type.getShape());
  shape[1 - getContiguousDim(type)] = cast<MemRefType>(rows.getType()).getDimSize(0);
  return e.make<IndexedOp>(type.clone(shape), matrix, rows);
}

Value viewAbutted(Emitter &e, Value first, Value second, int dim) {
  const auto type = cast<MemRefType>(first.getType());
  SmallVector<int64_t> shape(type.getShape());
  shape[dim] += cast<MemRefType>(second.getType()).getDimSize(dim);
  return e.make<AbuttedOp>(type.clone(shape), first, second, dim);
}

/// Whether the weights should be on their way while the kernel before ends. With few tokens that
/// is a good part of the time. The loaders then bring the tokens, as they would gather them.
bool startsEarly(const Fusion &fusion, const gg::Config &config) {
  constexpr int kFewTokens = 32;
  MatmulOp op = fusion.matmul;
  const gg::OperandFormat tokens = fusion.format(0);
  const int64_t k = op.getExtents().k;
  return op->hasAttr(kSettledAttribute) && op.getForm() == Form::RaggedM && config.hasRoles() &&
         !fusion.sources[0].concat && !fusion.sources[1].concat && config.cluster == 1 &&
         config.tile[M] <= kFewTokens && !tokens.narrow() && tokens.contiguousK &&
         ShapedType::isStatic(k) && k % (gg::kVectorBytes / 2) == 0;
}

} // namespace

KernelBuilder::KernelBuilder(MatmulOp op, const Config &config)
    : fusion(op), op(op), form(op.getForm()), ragged(form == Form::RaggedK   ? K
                                                     : form == Form::RaggedN ? N
                                                                             : M),
      constants(getConstantValues(op)), adds(addsInStore(op, config)), e(fusion.ops().back()) {
  tile[M].size = config.tile[M];
  tile[N].size = config.tile[N];
  tile[K].size = config.tileK;
  for (const int operand : {0, 1})
    headroom[operand] = getHeadroom(config, fusion.format(operand));
  createKernel(config);
  e.setInsertionPointToStart(kernel.getBody());
  readExtents();
  createViews();
}

void KernelBuilder::createKernel(const Config &config) {
  for (const Output &output : fusion.outputs)
    if (output.scatter && e.getInsertionPoint()->isBeforeInBlock(output.scatter))
      e.setInsertionPoint(output.scatter);
  SmallVector<Buffer> all = fusion.inputs();
  llvm::erase_if(all, [&](const Buffer &input) {
    return constants && (input.name == "offsets" || input.name == "counts");
  });
  const Values inputs = llvm::map_to_vector(all, [](const Buffer &input) { return input.value; });
  for (const bool inPlace : {true, false})
    llvm::copy_if(fusion.results(), std::back_inserter(written),
                  [&](const Buffer &result) { return (result.into != nullptr) == inPlace; });
  Values into;
  SmallVector<Type> types;
  for (const Buffer &result : written) {
    all.push_back(result);
    types.push_back(result.value.getType());
    if (result.into)
      into.push_back(result.into);
  }

  const auto descriptions = llvm::to_vector_of<Attribute>(llvm::map_range(all, describeBuffer));
  kernel = e.make<KernelOp>(types, inputs, into, e.getArrayAttr(descriptions),
                            ConfigAttr::get(e.getContext(), config), LaunchAttr(), RuleAttr(),
                            StringAttr(), IntegerAttr(), op.getOffsetsMultiple(),
                            startsEarly(fusion, config));
  if (op.getDivider() && !constants) {
    kernel.setRule(Rule(op.getRule()));
    kernel.setRagged(kSymbols.substr(ragged, 1));
  }
  const auto arguments = llvm::map_to_vector(
      all, [&](const Buffer &buffer) -> Type { return typeOf(buffer, op.getExtents()); });
  e.fill(kernel.getRegion(), arguments, [&](ValueRange values) {
    for (auto [buffer, value] : llvm::zip(all, values))
      buffers[buffer.name] = value;
  });
}

void KernelBuilder::readExtents() {
  for (const Value buffer : kernel.getBody()->getArguments()) {
    const BufferAttr description = kernel.describe(buffer);
    for (auto [dim, symbol] : llvm::enumerate(description.getSymbols()))
      if (kSymbols.contains(symbol) && description.getBlocks().empty() &&
          !extent[kSymbols.find(symbol)])
        extent[kSymbols.find(symbol)] = e.createOrFold<memref::DimOp>(buffer, int64_t(dim));
  }
  // No buffer need be as long as an operand of two parts.
  for (const int axis : {N, K})
    if (const int64_t known = op.getExtents()[kSymbols[axis]]; !extent[axis] && known >= 0)
      extent[axis] = e(known);
}

void KernelBuilder::createViews() {
  for (const int operand : {0, 1}) {
    const StringRef name = operand == 0 ? "lhs" : "rhs";
    operands[operand] = buffer(name);
    Source source = fusion.sources[operand];
    if (source.gather)
      operands[operand] = viewRows(e, operands[operand], buffer(name + "_rows"));
    if (source.concat)
      operands[operand] =
          viewAbutted(e, operands[operand], buffer(name + "_rest"), int(source.concat.getDim()));
    if (!source.dequantize)
      continue;
    const OperandFormat format = fusion.format(operand);
    operands[operand] = e.make<ScaledOp>(
        cast<MemRefType>(operands[operand].getType()).clone(format.value), operands[operand],
        format.scale ? buffer(name + "_scale") : Value(), buffer(name + "_zero"),
        source.dequantize.getBlock(), source.dequantize.getSwizzled(),
        countAlike(kernel.getChoices(), format, operand), headroom[operand], format.dealt);
  }
  for (auto [output, result] : llvm::zip(fusion.outputs, fusion.results())) {
    Value &matrix = outputs.emplace_back(buffer(result.name));
    if (output.scatter)
      matrix = viewRows(e, matrix, buffer(result.name + "_rows"));
  }
}

Values KernelBuilder::results() {
  return llvm::map_to_vector(fusion.outputs, [&](const Output &output) -> Value {
    auto *found = llvm::find_if(written, [&](auto &one) { return one.value == output.stored(); });
    return kernel.getResult(found - written.begin());
  });
}

RankedTensorType KernelBuilder::tileType(Interval rows, Interval columns, Type element) {
  return RankedTensorType::get({rows.size, columns.size}, element);
}

/// What lies within the limits.
Value KernelBuilder::slice(Value matrix, Interval rows, Interval columns) {
  const auto type = cast<MemRefType>(matrix.getType());
  const OpFoldResult one = e.getIndexAttr(1);
  SmallVector<OpFoldResult> offsets, sizes, strides(type.getRank(), one);
  if (type.getRank() == 3) {
    offsets.push_back(group);
    sizes.push_back(one);
  }
  for (const Interval &interval : {rows, columns}) {
    offsets.push_back(interval.start);
    const Value rest = e.make<arith::SubIOp>(interval.limit, interval.start);
    sizes.push_back(e.make<arith::MinSIOp>(rest, e(interval.size)).getResult());
  }
  const MemRefType sliced = memref::SubViewOp::inferRankReducedResultType(
      {ShapedType::kDynamic, ShapedType::kDynamic}, type, offsets, sizes, strides);
  return e.make<memref::SubViewOp>(sliced, matrix, offsets, sizes, strides);
}

Value KernelBuilder::read(Value matrix, Interval rows, Interval columns) {
  return e.make<PadOp>(tileType(rows, columns, getElementTypeOrSelf(matrix)),
                       slice(matrix, rows, columns));
}

void KernelBuilder::write(Value value, Value matrix, Interval rows, Interval columns) {
  const Value rounded = adds ? value : e.round(value, getElementTypeOrSelf(matrix));
  e.make<CropOp>(rounded, slice(matrix, rows, columns), skip,
                 skip ? e.getAttr<AxisAttr>(Axis(ragged)) : AxisAttr(), adds);
}

Interval KernelBuilder::firstHalf() {
  return {e(tile[N].start) / 2, e(tile[N].limit) / 2, tile[N].size / 2};
}

Interval KernelBuilder::secondHalf(Interval columns) {
  return {e(columns.start) + columns.limit, e(columns.limit) * 2, columns.size};
}
