//===- Generated.cpp - What ODS generates, and its custom syntax ----------===//

#include "gg/Dialect/GroupedMM/GroupedMM.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace gg::grouped_mm;

/// offsets ::= (`offsets` (`[` integers `]` | value `:` type))?
static ParseResult parseOffsets(OpAsmParser &parser,
                                std::optional<OpAsmParser::UnresolvedOperand> &offsets, Type &type,
                                DenseI64ArrayAttr &values) {
  if (failed(parser.parseOptionalKeyword("offsets")))
    return success();
  OpAsmParser::UnresolvedOperand operand;
  if (OptionalParseResult found = parser.parseOptionalOperand(operand); found.has_value()) {
    offsets = operand;
    return failure(failed(*found) || parser.parseColonType(type));
  }
  SmallVector<int64_t> list;
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square,
                                     [&] { return parser.parseInteger(list.emplace_back()); }))
    return failure();
  values = parser.getBuilder().getDenseI64ArrayAttr(list);
  return success();
}

static void printOffsets(OpAsmPrinter &printer, Operation *, Value offsets, Type type,
                         DenseI64ArrayAttr values) {
  if (offsets)
    printer << " offsets " << offsets << " : " << type;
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

static void printFactorAndWithin(OpAsmPrinter &printer, QuantizeOp op, OperandRange others,
                                 TypeRange) {
  for (const Value other : others)
    printer << (other == op.getWithin() ? " within " : " factor ") << other << " : "
            << other.getType();
}

/// parts ::= `[` keywords `]`
static ParseResult parseParts(OpAsmParser &parser, ArrayAttr &parts) {
  SmallVector<Attribute> list;
  auto parseOne = [&]() -> ParseResult {
    const SMLoc at = parser.getCurrentLocation();
    StringRef word;
    if (parser.parseKeyword(&word))
      return failure();
    const std::optional<Part> part = symbolizePart(word);
    if (!part)
      return parser.emitError(at,
                              "a part is element, concatenated, interleaved, row, column or sums");
    list.push_back(PartAttr::get(parser.getContext(), *part));
    return success();
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parseOne))
    return failure();
  parts = parser.getBuilder().getArrayAttr(list);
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

void GroupedMMDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "gg/Dialect/GroupedMM/Attributes.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "gg/Dialect/GroupedMM/Ops.cpp.inc"
      >();
}
