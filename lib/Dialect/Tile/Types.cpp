//===- Types.cpp - The syntax and the rules of types and attributes -------===//

#include "gg/Dialect/Tile/Tile.h"
#include "gg/Runtime/LaunchPlan.h"
#include "gg/Target/Rules.h"
#include "gg/Target/TensorMemory.h"

#include "mlir/IR/DialectImplementation.h"

using namespace mlir;
using namespace gg::tile;
using gg::SharedBuffer;
using llvm::isPowerOf2_32;
using EmitError = function_ref<InFlightDiagnostic()>;

namespace {

constexpr StringRef kLayouts[] = {"swizzled", "spread", "skewed", "padded", "scales"};
constexpr StringRef kOrders[] = {"column_major", "row_major"};
constexpr int kMostSlots = 32, kLongestSide = 256;

LogicalResult report(EmitError emitError, gg::Broken broken) {
  return broken ? emitError() << *broken : success();
}

bool within(int64_t value, int64_t least, int64_t most) { return value >= least && value <= most; }

/// Parses `<key = value, ...>`.
template <typename Attr, typename Contents>
Attribute parseEntries(AsmParser &parser) {
  const SMLoc at = parser.getCurrentLocation();
  NamedAttrList entries;
  auto parseEntry = [&]() -> ParseResult {
    StringRef key;
    Attribute value;
    if (parser.parseKeyword(&key) || parser.parseEqual() || parser.parseAttribute(value))
      return failure();
    return entries.set(key, value) ? parser.emitError(at) << key << " is given twice" : success();
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::LessGreater, parseEntry))
    return {};
  const FailureOr<Contents> contents =
      Contents::parse(entries.getDictionary(parser.getContext()), parser.getEncodedSourceLoc(at));
  return succeeded(contents) ? parser.getChecked<Attr>(at, parser.getContext(), *contents) : Attr();
}

FailureOr<int> parseOneOf(AsmParser &parser, ArrayRef<StringRef> words) {
  StringRef word;
  if (parser.parseOptionalKeyword(&word, words))
    return parser.emitError(parser.getCurrentLocation()) << "expected one of " << words;
  return int(llvm::find(words, word) - words.begin());
}

} // namespace

Attribute ConfigAttr::parse(AsmParser &parser, Type) {
  return parseEntries<ConfigAttr, gg::Config>(parser);
}
void ConfigAttr::print(AsmPrinter &printer) const { printer << '<' << getValue().str() << '>'; }

LogicalResult ConfigAttr::verify(EmitError emitError, gg::Config value) {
  const gg::Broken broken = gg::findBrokenRule(value);
  return broken ? emitError() << "config does not fit " << value.target->name << ": " << *broken
                : success();
}

Attribute SumsAttr::parse(AsmParser &parser, Type) {
  return parseEntries<SumsAttr, gg::TeamLayout>(parser);
}
void SumsAttr::print(AsmPrinter &printer) const { printer << '<' << getValue().str() << '>'; }

LogicalResult SumsAttr::verify(EmitError emitError, gg::TeamLayout value) {
  return report(emitError, gg::findBrokenRule(value));
}

LogicalResult RunsAttr::verify(EmitError emitError, int axis, int chunk) {
  return report(emitError, gg::findBroken({{within(axis, 0, 1), "axis must be 0 or 1"},
                                           {isPowerOf2_32(chunk) && within(chunk, 16, kLongestSide),
                                            "chunk must be a power of two from 16 to 256"}}));
}

Attribute InstructionAttr::parse(AsmParser &parser, Type) {
  std::string name;
  if (parser.parseLess() || parser.parseString(&name) || parser.parseGreater())
    return {};
  if (const gg::MatrixInstruction *found = gg::findInstruction(name))
    return get(parser.getContext(), found);
  parser.emitError(parser.getNameLoc()) << "no target has the instruction '" << name << "'";
  return {};
}
void InstructionAttr::print(AsmPrinter &printer) const {
  printer << "<\"" << getValue()->name << "\">";
}

LaunchAttr LaunchAttr::of(MLIRContext *context, const gg::Config &config) {
  return get(context, config.target->name, config.threads() / config.target->warpLanes,
             config.blocksPerMultiprocessor, config.cluster,
             std::min(kLongestSide, std::max({config.tile[0], config.tile[1], config.tileK})));
}

LogicalResult LaunchAttr::verify(EmitError emitError, StringRef target, int warps, int blocks,
                                 int cluster, int reach) {
  const gg::Target *found = gg::findTarget(target);
  if (!found)
    return emitError() << gg::describeUnknownTarget(target);
  const int most = found->backend == gg::Backend::CPU ? 1 : 1024 / found->warpLanes;
  return report(
      emitError,
      gg::findBroken({{within(warps, 1, most), "a block has 1 to 1024 threads, or one on the CPU"},
                      {within(blocks, 1, 32), "blocks must be from 1 to 32"},
                      {within(cluster, 1, found->clusters ? 2 : 1),
                       "cluster must be 1, or 2 on a target that has clusters"},
                      {within(reach, 1, kLongestSide), "reach must be from 1 to 256"}}));
}

LogicalResult BufferAttr::verify(EmitError emitError, StringRef name, StringRef symbols,
                                 ArrayRef<int64_t> blocks) {
  const bool positive =
      llvm::all_of(blocks, [](int64_t block) { return within(block, 1, gg::kMaxExtent); });
  return report(emitError,
                gg::findBroken({{!name.empty(), "a buffer needs a name"},
                                {blocks.empty() || (positive && blocks.size() == symbols.size()),
                                 "blocks must have a positive length for each symbol"}}));
}

LogicalResult GlobalAttr::verify(EmitError emitError, int align, bool) {
  return report(emitError,
                gg::findBroken({{isPowerOf2_32(align) && within(align, 1, gg::kVectorBytes),
                                 "the alignment must be 1, 2, 4, 8 or 16 bytes"}}));
}

static constexpr StringRef kPlanes[] = {"zeros", "rests", "passes", "bare"};

Type SharedType::parse(AsmParser &parser) {
  const SMLoc at = parser.getCurrentLocation();
  SmallVector<int64_t> sizes;
  SharedBuffer buffer;
  if (parser.parseLess() || parser.parseDimensionList(sizes, /*allowDynamic=*/false) ||
      parser.parseType(buffer.element) || parser.parseComma())
    return {};
  if (sizes.size() != 3) {
    parser.emitError(at) << "expected slots, rows and columns";
    return {};
  }
  auto narrow = [](int64_t size) { return int(std::min<int64_t>(size, INT_MAX)); };
  buffer.slots = narrow(sizes[0]);
  buffer.shape = {narrow(sizes[1]), narrow(sizes[2])};
  const FailureOr<int> layout = parseOneOf(parser, kLayouts);
  if (failed(layout))
    return {};
  buffer.layout = SharedBuffer::Layout(*layout);
  if (buffer.layout != SharedBuffer::Layout::Scales) {
    const FailureOr<int> order = parseOneOf(parser, kOrders);
    if (failed(order))
      return {};
    buffer.contiguous = *order;
  } else if (parser.parseInteger(buffer.alike)) {
    return {};
  }
  if (buffer.layout == SharedBuffer::Layout::Scales &&
      succeeded(parser.parseOptionalKeyword("for_columns")))
    buffer.contiguous = 0;
  buffer.tiled = succeeded(parser.parseOptionalKeyword("tiled"));
  if (succeeded(parser.parseOptionalKeyword("parts")) && parser.parseInteger(buffer.parts))
    return {};
  for (auto [plane, name] : llvm::enumerate(kPlanes))
    buffer.planes |= unsigned(succeeded(parser.parseOptionalKeyword(name))) << plane;
  return parser.parseGreater() ? Type()
                               : parser.getChecked<SharedType>(at, parser.getContext(), buffer);
}

void SharedType::print(AsmPrinter &printer) const {
  const SharedBuffer &buffer = getBuffer();
  printer << '<' << buffer.slots << 'x' << buffer.shape[0] << 'x' << buffer.shape[1] << 'x'
          << buffer.element << ", " << kLayouts[int(buffer.layout)] << ' ';
  if (buffer.layout == SharedBuffer::Layout::Scales)
    printer << buffer.alike << (buffer.contiguous == 0 ? " for_columns" : "");
  else
    printer << kOrders[buffer.contiguous];
  if (buffer.tiled)
    printer << " tiled";
  if (buffer.parts != 1)
    printer << " parts " << buffer.parts;
  for (auto [plane, name] : llvm::enumerate(kPlanes))
    if (buffer.has(SharedBuffer::Plane(plane)))
      printer << ' ' << name;
  printer << '>';
}

LogicalResult SharedType::verify(EmitError emitError, SharedBuffer buffer) {
  if (!(isa<FloatType>(buffer.element) || buffer.element.isSignlessInteger(4)) ||
      !llvm::is_contained({4, 8, 16, 32}, buffer.bits()))
    return emitError() << "shared memory holds floats of 4, 8, 16 or 32 bits, or i4";
  if (!within(buffer.slots, 1, kMostSlots) || !within(buffer.shape[0], 1, kLongestSide) ||
      !within(buffer.shape[1], 1, kLongestSide) || !within(buffer.alike, 1, kLongestSide))
    return emitError() << "shared memory has 1 to 32 slots, whose sides are from 1 to 256";
  const int line = buffer.shape[buffer.contiguous] * buffer.bits() / 8;
  const bool panels = line % gg::kSwizzleBytes == 0 || llvm::is_contained({32, 64}, line);
  return report(
      emitError,
      gg::findBroken(
          {{!buffer.isSwizzled() || (panels && buffer.slotBytes() % gg::kSwizzlePeriod == 0),
            "a swizzled slot is a multiple of 1024 bytes, in lines of 32, 64 or a multiple of 128"},
           {buffer.layout != SharedBuffer::Layout::Skewed ||
                (line >= gg::kSwizzleBytes && within(buffer.bits(), 8, 16)),
            "only lines of 128 bytes or more are skewed, of 8 or 16 bits"},
           {buffer.layout != SharedBuffer::Layout::Padded || buffer.element.isF32(),
            "only f32 is padded"},
           {buffer.layout != SharedBuffer::Layout::Scales || buffer.contiguous == 1 ||
                (buffer.element.isF32() && buffer.alike == 1 && buffer.shape[0] % 16 == 0),
            "scales for columns are f32, for a multiple of 16 rows that are not alike"},
           {buffer.parts == 1 || (within(buffer.parts, 2, gg::kMostScaleParts) &&
                                  buffer.layout == SharedBuffer::Layout::Scales &&
                                  buffer.contiguous == 0 && buffer.planes == 0),
            "only scales for columns have parts: 4 at most, and then no planes"},
           {!buffer.tiled || (buffer.layout == SharedBuffer::Layout::Scales && buffer.bits() == 8 &&
                              buffer.alike == 1 && buffer.shape[1] >= gg::kSwizzledBlocks),
            "only scales of a byte are tiled, four or more for each row"},
           {buffer.planes == 0 ||
                (buffer.layout == SharedBuffer::Layout::Scales &&
                 buffer.bits() == (buffer.has(SharedBuffer::Plane::Bare) ? 32 : 16) &&
                 (buffer.bits() == 16 || llvm::has_single_bit(buffer.planes))),
            "only scales have planes: bare for f32, and the others for 16 bits"},
           {buffer.layout != SharedBuffer::Layout::Scales ||
                (buffer.bits() >= 8 && isPowerOf2_32(buffer.shape[1])),
            "a row's scales are a power of two, of a byte or more each"}}));
}

LogicalResult RingType::verify(EmitError emitError, int slots, int consumers, int loaders,
                               int blocks, int words, bool issuer, bool alone, int columns) {
  return report(
      emitError,
      gg::findBroken(
          {{within(slots, 1, kMostSlots), "a ring has 1 to 32 slots"},
           {within(consumers, 1, 32) && within(loaders, 0, 32),
            "a ring has 1 to 32 consumers, and at most as many loaders"},
           {within(blocks, 1, 2), "a ring serves 1 or 2 blocks"},
           {within(words, 0, 16), "a slot has 16 words at most"},
           {!alone || (issuer && words == 0), "only an issuer reads alone, and not words"},
           {columns == 0 || (isPowerOf2_32(columns) && within(columns, 32, gg::kTensorColumns) &&
                             !issuer && loaders + words == 0),
            "a ring in tensor memory has a power of two of columns, from 32 to 512, and only "
            "consumers"}}));
}
