//===- Fusion.cpp - A matmul with the ops that join its kernel ------------===//

#include "gg/Dialect/GroupedMM/Fusion.h"

#include "TypeChecks.h"

#include "mlir/IR/TypeUtilities.h"

#include <numeric>

using namespace mlir;
using namespace gg;
using namespace gg::grouped_mm;

namespace {

template <typename Op>
Op findSoleUser(Value value) {
  if (!value.hasOneUse() || value.use_begin()->getOperandNumber() != 0 ||
      value.user_begin()->getBlock() != value.getParentBlock())
    return nullptr;
  return dyn_cast<Op>(*value.user_begin());
}

Buffer describeVector(const Twine &name, Value value, StringRef symbols) {
  return {name.str(),
          value,
          symbols.str(),
          SmallVector<int64_t, 4>(symbols.size(), 1),
          false,
          getElementTypeOrSelf(value).getIntOrFloatBitWidth() / 8,
          {}};
}

Buffer describeMatrix(const Twine &name, Value value, StringRef symbols) {
  Buffer buffer = describeVector(name, value, symbols);
  buffer.columnMajor = isColumnMajor(value);
  buffer.align = getLayout(value).getAlign();
  return buffer;
}

int64_t rankOf(Value value) { return cast<ShapedType>(value.getType()).getRank(); }

/// Of its scale, or of its zero.
Buffer describeBlocks(const Twine &name, DequantizeOp op, TypedValue<RankedTensorType> grid,
                      StringRef symbols) {
  const RankedTensorType type = grid.getType();
  std::string inner = symbols.take_back(2).str();
  SmallVector<int64_t, 4> blocks(op.getBlock());
  if (op.getSwizzled()) {
    const int rows = blocks[0] == 1 ? 0 : 1;
    inner = {inner[rows], inner[1 - rows], '_'};
    blocks = {gg::kSwizzledRows, blocks[1 - rows] * gg::kSwizzledBlocks, 1};
  }
  for (auto [symbol, block] : llvm::zip(inner, blocks))
    if (block == 0)
      std::tie(symbol, block) = std::pair('_', 1);
  const std::string all =
      std::string(type.getRank() - inner.size(), symbols.front() == 'B' ? 'B' : 'G') + inner;
  Buffer buffer = (type.getEncoding() ? describeMatrix : describeVector)(name, grid, all);
  llvm::copy(blocks, buffer.blocks.end() - blocks.size());
  return buffer;
}

/// Where columns are paired or summed their number is static, so it needs no symbol.
Buffer describePart(const Twine &name, Value value, Part part, const Fusion &fusion) {
  std::string symbols = fusion.matmul.getNamedTensors().back().symbols.str();
  if (fusion.mixesColumns())
    symbols.back() = '_';
  if (part != Part::Row && part != Part::Column)
    return describeMatrix(name, value, symbols);
  const std::string line = {'G', part == Part::Row ? 'M' : symbols.back()};
  return describeVector(name, value, StringRef(line).take_back(rankOf(value)));
}

std::string nameResult(size_t index) {
  return "result" + (index == 0 ? "" : std::to_string(index));
}

/// A kernel copies whole runs of contiguous elements, for one group at a time. `stored` holds them.
bool canGather(MatmulOp matmul, int operand, GatherOp gather, Value stored) {
  return gather.getDim() == (isColumnMajor(stored) ? 1 : 0) &&
         matmul.getNamedTensors()[operand].symbols[gather.getDim()] ==
             raggedSymbol(matmul.getForm());
}

/// A row must bring scales of its own, and be known to be as long as they say.
bool canGatherCodes(MatmulOp matmul, int operand, GatherOp gather, DequantizeOp dequantize) {
  const int inner = 1 - int(gather.getDim());
  const int64_t length = matmul.getExtents()[matmul.getNamedTensors()[operand].symbols[inner]];
  return canGather(matmul, operand, gather, dequantize.getData()) &&
         dequantize.getBlock()[gather.getDim()] == 1 && !dequantize.needsOffsets() &&
         dequantize.getData().getType().getDimSize(inner) == length;
}

/// The parts lie alike, and meet along K or between the halves of the columns.
bool canAbut(MatmulOp matmul, int operand, tensor::ConcatOp op) {
  if (!op->hasAttr(kJoinedAttribute) || op.getInputs().size() != 2 ||
      (matmul.getForm() != Form::RaggedM && matmul.getForm() != Form::Batched))
    return false;
  const Value first = op.getInputs()[0], second = op.getInputs()[1];
  const auto dim = int64_t(op.getDim());
  auto hasLength = [&](Value part) { return cast<ShapedType>(part.getType()).getDimSize(dim) > 0; };
  const char symbol = matmul.getNamedTensors()[operand].symbols[dim];
  return lieAlike(first, second) && hasLength(first) && hasLength(second) &&
         !op.getType().isDynamicDim(dim) &&
         (symbol == 'K' || (symbol == 'N' && first.getType() == second.getType()));
}

bool canScatter(const Fusion &fusion, Output output) {
  const Extents extents = fusion.matmul.getExtents();
  const int64_t columns = output.scatter.getType().getDimSize(1);
  return fusion.matmul.getForm() == Form::RaggedM && !fusion.matmul.getAccumulate() &&
         output.part != Part::Sums && !isColumnMajor(output.scatter.getInto()) &&
         fits(output.scatter.getRows().getType().getShape(), extents.m) &&
         (fusion.mixesColumns() ? ShapedType::isStatic(columns) : fits(columns, extents.n));
}

/// One kernel makes all the outputs, so none can be used until the last op that joins it.
bool followsUse(Operation *member, ArrayRef<Output> outputs) {
  return llvm::any_of(outputs, [&](const Output &output) {
    return llvm::any_of(output.stored().getUsers(), [&](Operation *user) {
      Operation *op = member->getBlock()->findAncestorOpInBlock(*user);
      return op && (op != member || isa<ScatterOp>(op)) && !member->isBeforeInBlock(op);
    });
  });
}

/// The columns of the product that a tile needs for one block. A warp's lanes work in step, so
/// there must be a run for each.
int countBlockColumns(const Fusion &fusion, QuantizeOp op) {
  return std::max(32, int(op.getBlock()[1])) * countValues(fusion.productPart());
}

/// Blocks must lie within a row of a tile, of a width that costs the product no speed.
bool canQuantize(const Fusion &fusion, const Output &output, QuantizeOp op) {
  const int widest = op->hasAttr(kJoinedAttribute) ? kJoinedColumns : 128;
  MatmulOp matmul = fusion.matmul;
  const int64_t block = op.getBlock()[1], columns = op.getInput().getType().getShape().back();
  if (op.getBlock()[0] != 1 || block == 0 || op.getSwizzled() || !op.getOthers().empty() ||
      op->hasAttr(kDealtAttribute) || op.getInput() != output.value ||
      op->getBlock() != matmul->getBlock())
    return false;
  return (matmul.getForm() == Form::RaggedM || matmul.getForm() == Form::Batched) &&
         !matmul.getAccumulate() && output.part == Part::Element && !isColumnMajor(op.getData()) &&
         columns > 0 && columns % 16 == 0 && !getElementTypeOrSelf(op.getData()).isInteger() &&
         op.getData().getType().getShape().back() == columns &&
         op.getScale().getType().getShape().back() == llvm::divideCeilSigned(columns, block) &&
         countBlockColumns(fusion, op) <= widest && !followsUse(op, fusion.outputs);
}

/// The values themselves are stored too, if anything else takes them.
void joinQuantize(Fusion &fusion) {
  for (Output *output = fusion.outputs.begin(); output != fusion.outputs.end(); ++output) {
    for (Operation *user : output->value.getUsers()) {
      auto op = dyn_cast<QuantizeOp>(user);
      if (!op || !canQuantize(fusion, *output, op))
        continue;
      const int first = output->first;
      if (output->value.hasOneUse())
        fusion.outputs.erase(output);
      fusion.quantize = op;
      fusion.outputs.push_back({op.getData(), Part::Element, {}, first, Output::Holds::Codes});
      fusion.outputs.push_back({op.getScale(), Part::Element, {}, first, Output::Holds::Scales});
      return;
    }
  }
}

} // namespace

Source::Source(MatmulOp matmul, int operand)
    : stored(matmul->getOperand(operand)), dequantize(stored.getDefiningOp<DequantizeOp>()),
      gather(stored.getDefiningOp<GatherOp>()) {
  if (dequantize && dequantize->hasAttr(kApartAttribute))
    dequantize = nullptr;
  if (gather) {
    auto codes = gather.getSource().getDefiningOp<DequantizeOp>();
    if (codes && !codes->hasAttr(kApartAttribute) && canGatherCodes(matmul, operand, gather, codes))
      dequantize = codes;
    else if (!canGather(matmul, operand, gather, gather.getSource()))
      gather = nullptr;
  }
  if (dequantize || gather)
    stored = dequantize ? dequantize.getData() : gather.getSource();
  else if (auto op = stored.getDefiningOp<tensor::ConcatOp>(); op && canAbut(matmul, operand, op))
    concat = op, stored = op.getInputs().front();
}

bool grouped_mm::lieAlike(Value first, Value second) {
  return !isSeparate(first) && !isSeparate(second) && getLayout(first) == getLayout(second) &&
         getLayout(first).getAlign() == kVectorBytes;
}

Value Output::stored() const { return scatter ? ScatterOp(scatter).getResult() : value; }

Fusion::Fusion(MatmulOp matmul)
    : matmul(matmul), sources{Source(matmul, 0), Source(matmul, 1)},
      epilogue(findSoleUser<EpilogueOp>(matmul)) {
  int first = 0;
  for (const OpResult value : (epilogue ? epilogue.getOperation() : matmul)->getResults()) {
    const Part part = epilogue ? epilogue.getResultPart(value.getResultNumber()) : Part::Element;
    outputs.push_back({value, part, findSoleUser<ScatterOp>(value), first});
    first += countValues(part);
  }
  for (Output &output : outputs)
    if (output.scatter && !canScatter(*this, output))
      output.scatter = nullptr;
  for (Output &output : outputs)
    if (output.scatter && followsUse(output.scatter, outputs))
      output.scatter = nullptr;
  if (llvm::none_of(outputs, [](const Output &output) { return bool(output.scatter); }))
    joinQuantize(*this);
}

SmallVector<Buffer> gg::grouped_mm::getUnpackBuffers(DequantizeOp op) {
  const StringRef symbols = StringRef("BRH").take_back(op.getType().getRank());
  return {describeMatrix("data", op.getData(), symbols),
          describeBlocks("scale", op, op.getScale(), symbols),
          describeMatrix("result", op.getResult(), symbols)};
}

SmallVector<Buffer> Fusion::inputs() const {
  SmallVector<Buffer> buffers;
  const SmallVector<Operand> tensors = matmul.getNamedTensors();
  for (const int operand : {0, 1}) {
    Source source = sources[operand];
    const StringRef name = tensors[operand].name;
    std::string symbols = tensors[operand].symbols.str();
    // Codes that are gathered have as many rows as their scales.
    if (source.gather)
      symbols[source.gather.getDim()] = source.dequantize ? "ST"[operand] : '_';
    if (source.concat)
      symbols[source.concat.getDim()] = '_';
    buffers.push_back(describeMatrix(name, source.stored, symbols));
    if (source.concat)
      buffers.push_back(describeMatrix(name + "_rest", source.concat.getInputs()[1], symbols));
    if (source.gather)
      buffers.push_back(describeVector(name + "_rows", source.gather.getRows(),
                                       tensors[operand].symbols.substr(source.gather.getDim(), 1)));
    if (!source.dequantize)
      continue;
    DequantizeOp op = source.dequantize;
    buffers.push_back(describeBlocks(name + "_scale", op, op.getScale(), symbols));
    if (op.getZero())
      buffers.push_back(describeBlocks(name + "_zero", op, op.getZero(), symbols));
    if (const TypedValue<RankedTensorType> factor = op.getFactor())
      buffers.push_back(
          describeVector(name + "_factor", factor,
                         StringRef(factor.getType().getDimSize(0) == 1 ? "___" : "G__")
                             .take_front(rankOf(factor))));
  }
  for (const Operand &tensor : ArrayRef(tensors).drop_front(2).drop_back())
    buffers.push_back(describeVector(tensor.name, tensor.value, tensor.symbols));
  for (unsigned index = 1; epilogue && index < epilogue->getNumOperands(); ++index)
    buffers.push_back(describePart("input" + Twine(index), epilogue->getOperand(index),
                                   epilogue.getInputPart(index), *this));
  for (auto [index, output] : llvm::enumerate(outputs))
    if (ScatterOp scatter = output.scatter)
      buffers.push_back(describeVector(nameResult(index) + "_rows", scatter.getRows(), "M"));
  return buffers;
}

SmallVector<Buffer> Fusion::results() const {
  SmallVector<Buffer> buffers;
  for (auto [index, output] : llvm::enumerate(outputs)) {
    Buffer &buffer =
        buffers.emplace_back(describePart(nameResult(index), output.stored(), output.part, *this));
    buffer.into = matmul.getAccumulate();
    if (output.holds == Output::Holds::Scales &&
        !cast<RankedTensorType>(output.value.getType()).getEncoding())
      buffer = describeVector(buffer.name, buffer.value, buffer.symbols);
    if (ScatterOp scatter = output.scatter) {
      buffer.symbols.front() = '_';
      buffer.into = scatter.getInto();
    }
  }
  return buffers;
}

SmallVector<Operation *> Fusion::ops() const {
  llvm::SetVector<Operation *> all;
  for (const Source &source : sources)
    all.insert_range(std::array<Operation *, 3>{source.dequantize, source.gather, source.concat});
  all.insert_range(std::array<Operation *, 3>{matmul, epilogue, quantize});
  for (const Output &output : outputs)
    all.insert(output.scatter);
  all.remove(nullptr);
  return SmallVector<Operation *>(all.getArrayRef());
}

Part Fusion::productPart() const { return epilogue ? epilogue.getInputPart(0) : Part::Element; }

bool Fusion::mixesColumns() const { return quantize || (epilogue && epilogue.mixesColumns()); }

int Fusion::leastColumns() const { return quantize ? countBlockColumns(*this, quantize) : 1; }

bool Fusion::hasFactorsAlongK(int operand) const {
  DequantizeOp op = sources[operand].dequantize;
  return op && op.getPartedDim() && op.getFactor().getType().getDimSize(2 - operand) > 1;
}

OperandFormat Fusion::format(int operand) const {
  Source source = sources[operand];
  OperandFormat format;
  format.value = getElementTypeOrSelf(matmul->getOperand(operand));
  format.stored = getElementTypeOrSelf(source.stored);
  format.contiguousK = isColumnMajor(source.stored) == (operand == 1);
  format.gathered = source.gather != nullptr;
  format.halved = operand == 1 && productPart() == Part::Concatenated;
  const bool splitRuns = format.contiguousK && matmul.getForm() == Form::RaggedK &&
                         matmul.getOffsetsMultiple() % kPromotionDepth != 0;
  format.aligned = getLayout(source.stored).getAlign() == kVectorBytes && !splitRuns;
  if (!source.dequantize || source.dequantize.getBlock()[1 - operand] == 0)
    return format;

  format.scale = getElementTypeOrSelf(source.dequantize.getScale());
  format.dealt = source.dequantize->hasAttr(kDealtAttribute);
  format.zeros = source.dequantize.getZero() != nullptr;
  format.blockK = int(source.dequantize.getBlock()[1 - operand]);
  format.blockAcross = int(source.dequantize.getBlock()[operand]);
  // A group's tiles start anywhere, and a second half at the middle.
  constexpr int kLeastAlike = 16, kLongestSide = 256;
  const bool ragged = matmul.getForm() == (operand == 0 ? Form::RaggedM : Form::RaggedN);
  const int64_t alike = std::gcd(std::gcd<int64_t>(format.blockAcross, kLongestSide),
                                 format.halved ? matmul.getExtents().n / 2 : 0);
  if (scalesSums(format) && !ragged && alike >= kLeastAlike)
    format.alike = int(alike);
  return format;
}
