//===- Dialect.cpp - What ODS generates, with its syntax and bytecode -----===//

#include "gg/Dialect/GroupedMM/GroupedMM.h"

#include "Interfaces.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/InliningUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace gg::grouped_mm;

/// offsets ::= ((`offsets` | `sizes`) (`[` integers `]` | value `:` type))?
static ParseResult parseOffsets(OpAsmParser &parser,
                                std::optional<OpAsmParser::UnresolvedOperand> &offsets, Type &type,
                                DenseI64ArrayAttr &values, UnitAttr &areSizes) {
  const bool sizes = succeeded(parser.parseOptionalKeyword("sizes"));
  if (!sizes && failed(parser.parseOptionalKeyword("offsets")))
    return success();
  OpAsmParser::UnresolvedOperand operand;
  if (OptionalParseResult found = parser.parseOptionalOperand(operand); found.has_value()) {
    offsets = operand;
    areSizes = sizes ? parser.getBuilder().getUnitAttr() : nullptr;
    return failure(failed(*found) || parser.parseColonType(type));
  }
  SmallVector<int64_t> list;
  auto parseOne = [&]() -> ParseResult {
    const SMLoc at = parser.getCurrentLocation();
    if (parser.parseInteger(list.emplace_back()))
      return failure();
    if (sizes && (list.back() < 0 || list.back() > gg::kMaxExtent))
      return parser.emitError(at) << "size " << list.back() << " of group " << list.size() - 1
                                  << " is not between 0 and " << gg::kMaxExtent;
    return success();
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parseOne))
    return failure();
  if (sizes)
    sumSizes(list);
  values = parser.getBuilder().getDenseI64ArrayAttr(list);
  return success();
}

static void printOffsets(OpAsmPrinter &printer, Operation *, Value offsets, Type type,
                         DenseI64ArrayAttr values, UnitAttr areSizes) {
  if (offsets)
    printer << (areSizes ? " sizes " : " offsets ") << offsets << " : " << type;
  else if (values)
    printer << " offsets [" << values.asArrayRef() << "]";
}

/// others ::= (`factor` value `:` type)? (`within` value `:` type)?
static ParseResult parseFactorAndWithin(OpAsmParser &parser,
                                        SmallVectorImpl<OpAsmParser::UnresolvedOperand> &operands,
                                        SmallVectorImpl<Type> &types) {
  for (const bool within : {false, true}) {
    const SMLoc at = parser.getCurrentLocation();
    if (failed(parser.parseOptionalKeyword(within ? "within" : "factor")))
      continue;
    if (parser.parseOperand(operands.emplace_back()) || parser.parseColonType(types.emplace_back()))
      return failure();
    if (getElementTypeOrSelf(types.back()).isInteger() != within)
      return parser.emitError(at, within ? "within must hold i32 or i64" : "factor must hold f32");
  }
  return success();
}

static ParseResult parseFactorOrZero(OpAsmParser &parser,
                                     std::optional<OpAsmParser::UnresolvedOperand> &operand,
                                     Type &type) {
  const SMLoc at = parser.getCurrentLocation();
  StringRef name;
  if (failed(parser.parseOptionalKeyword(&name, {"factor", "zero"})))
    return success();
  if (parser.parseOperand(operand.emplace()) || parser.parseColonType(type))
    return failure();
  if (getElementTypeOrSelf(type).isInteger() != (name == "zero"))
    return parser.emitError(at, name == "zero" ? "zero must hold i8"
                                               : "factor must be a plain vector of f32");
  return success();
}

static void printFactorOrZero(OpAsmPrinter &printer, DequantizeOp op, Value other, Type type) {
  if (other)
    printer << (op.getZero() ? " zero " : " factor ") << other << " : " << type;
}

static void printFactorAndWithin(OpAsmPrinter &printer, QuantizeOp op, OperandRange others,
                                 TypeRange) {
  for (const Value other : others)
    printer << (other == op.getWithin() ? " within " : " factor ") << other << " : "
            << other.getType();
}

static ParseResult parsePart(OpAsmParser &parser, PartAttr &attribute) {
  const SMLoc at = parser.getCurrentLocation();
  StringRef word;
  if (parser.parseKeyword(&word))
    return failure();
  const std::optional<Part> part = symbolizePart(word);
  if (!part)
    return parser.emitError(at,
                            "a part is element, concatenated, interleaved, row, column or sums");
  attribute = PartAttr::get(parser.getContext(), *part);
  return success();
}

static void printPart(OpAsmPrinter &printer, Operation *, PartAttr part) {
  printer << stringifyPart(part.getValue());
}

/// parts ::= `[` keywords `]`
static ParseResult parseParts(OpAsmParser &parser, ArrayAttr &parts) {
  SmallVector<PartAttr> list;
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square,
                                     [&] { return parsePart(parser, list.emplace_back()); }))
    return failure();
  parts = parser.getBuilder().getArrayAttr(llvm::to_vector_of<Attribute>(list));
  return success();
}

static void printParts(OpAsmPrinter &printer, Operation *, ArrayAttr parts) {
  printer << "[";
  llvm::interleaveComma(parts.getAsRange<PartAttr>(), printer,
                        [&](PartAttr part) { printer << stringifyPart(part.getValue()); });
  printer << "]";
}

#include "gg/Dialect/GroupedMM/Dialect.cpp.inc"
#include "gg/Dialect/GroupedMM/Enums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "gg/Dialect/GroupedMM/Attributes.cpp.inc"
#define GET_OP_CLASSES
#include "gg/Dialect/GroupedMM/Ops.cpp.inc"

/// Before this version of bytecode, the sizes of the operands' segments are an attribute.
constexpr int kNativeSegmentsVersion = 6;

// Bytecode holds properties by position. They lie as ODS would put them but for `sizes`, which
// stored IR has no place for: it stands first, and only where it is set.
void MatmulOp::writeProperties(DialectBytecodeWriter &writer) {
  const Properties &all = getProperties();
  const bool native = writer.getBytecodeVersion() >= kNativeSegmentsVersion;
  if (all.sizes)
    writer.writeOptionalAttribute(all.sizes);
  writer.writeOptionalAttribute(all.config);
  writer.writeOptionalAttribute(all.expected_rows);
  if (!native)
    writer.writeAttribute(DenseI32ArrayAttr::get(getContext(), all.operandSegmentSizes));
  writer.writeOptionalAttribute(all.static_offsets);
  writer.writeOptionalAttribute(all.tail);
  if (native)
    writer.writeSparseArray(ArrayRef(all.operandSegmentSizes));
}

LogicalResult MatmulOp::readProperties(DialectBytecodeReader &reader, OperationState &state) {
  auto &all = state.getOrAddProperties<Properties>();
  const bool native = reader.getBytecodeVersion() >= kNativeSegmentsVersion;
  Attribute first;
  if (failed(reader.readOptionalAttribute(first)))
    return failure();
  all.sizes = dyn_cast_if_present<UnitAttr>(first);
  all.config = dyn_cast_if_present<DictionaryAttr>(first);
  if (first && !all.sizes && !all.config)
    return reader.emitError("a matmul's config must be a dictionary");
  DenseI32ArrayAttr segments;
  if ((all.sizes && failed(reader.readOptionalAttribute(all.config))) ||
      failed(reader.readOptionalAttribute(all.expected_rows)) ||
      (!native && failed(reader.readAttribute(segments))) ||
      failed(reader.readOptionalAttribute(all.static_offsets)) ||
      failed(reader.readOptionalAttribute(all.tail)))
    return failure();
  if (native)
    return reader.readSparseArray(MutableArrayRef(all.operandSegmentSizes));
  return convertFromAttribute(MutableArrayRef(all.operandSegmentSizes), segments,
                              [&] { return reader.emitError(); });
}

namespace {

/// Any op may move into a caller. Nothing moves into an epilogue, which holds no call.
struct Inlining : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;

  bool isLegalToInline(Operation *, Region *, bool, IRMapping &) const override { return true; }
};

} // namespace

void GroupedMMDialect::initialize() {
  addInterfaces<Inlining>();
  addAttributes<
#define GET_ATTRDEF_LIST
#include "gg/Dialect/GroupedMM/Attributes.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "gg/Dialect/GroupedMM/Ops.cpp.inc"
      >();
  attachShapeInterfaces(*getContext());
}
