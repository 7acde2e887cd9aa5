//===- RowOps.cpp - The tensors of each row op, and what makes them valid -===//

#include "gg/Dialect/GroupedMM/RowOps.h"

#include "TypeChecks.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

#include <map>

using namespace mlir;
using namespace gg::grouped_mm;

namespace {

constexpr int64_t kDynamic = ShapedType::kDynamic;

constexpr Holds kI32 = {"i32", [](Type t) { return t.isSignlessInteger(32); }};
constexpr Holds kCodes = {"f8E4M3FN, f8E4M3FNUZ, f4E2M1FN or i4", [](Type t) {
                            return isa<Float8E4M3FNType, Float8E4M3FNUZType, Float4E2M1FNType>(t) ||
                                   t.isSignlessInteger(4);
                          }};
constexpr Holds kScales = {"f32, f8E8M0FNU or f8E4M3FN", [](Type t) {
                             return isa<Float32Type, Float8E8M0FNUType, Float8E4M3FNType>(t);
                           }};

constexpr Holds kScalesOfInt4 = {"bf16", [](Type t) { return t.isBF16(); }};

/// What an op requires of one of its tensors.
struct Role {
  Role(StringRef name, Value value, StringRef symbols, Holds holds)
      : name(name), value(value), symbols(symbols), holds(holds), blocks(symbols.size(), 1) {}

  Role asMatrix() && { return matrix = true, std::move(*this); }
  Role inEitherOrder() && { return eitherOrder = true, std::move(*this); }
  Role endingIn(int64_t size) && { return last = size, std::move(*this); }
  /// The last dimensions are their symbols divided by these.
  Role in(ArrayRef<int64_t> divisors) && {
    llvm::copy(divisors, blocks.end() - divisors.size());
    return std::move(*this);
  }

  RankedTensorType type() const { return cast<RankedTensorType>(value.getType()); }

  StringRef name;
  Value value;
  std::string symbols;
  Holds holds;
  SmallVector<int64_t, 4> blocks;
  /// Either lets it have a layout. Without one, only a matrix is aligned to more than an element.
  bool matrix = false, eitherOrder = false;
  int64_t last = kDynamic;
};

using Roles = SmallVector<Role, 7>;

// A row is R, a token T, one of its choices J, a part P, a stacked matrix B and a column H.

Roles rolesOf(HistogramOp op) {
  return {{"ids", op.getIds(), "TJ", kIndices}, {"histogram", op.getResult(), "PG", kI32}};
}

Roles rolesOf(RouteOp op) {
  auto choices = [&](StringRef name, Value value, Holds holds) {
    return Role(name, value, "RJ", holds).in({op.getIds().getType().getShape().back(), 1});
  };
  return {
      choices("ids", op.getIds(), kIndices),        choices("weights", op.getWeights(), kFloats),
      {"histogram", op.getHistogram(), "PG", kI32}, {"offsets", op.getOffsets(), "G", kI32},
      {"tokens", op.getTokens(), "R", kI32},        choices("positions", op.getPositions(), kI32),
      {"sorted", op.getSorted(), "R", kF32}};
}

Roles rolesOf(CombineOp op) {
  return {Role("rows", op.getRows(), "RH", kFloats).asMatrix(),
          {"positions", op.getPositions(), "TJ", kI32},
          {"weights", op.getWeights(), "TJ", kFloats},
          Role("result", op.getResult(), "TH", kFloats).asMatrix()};
}

Roles rolesOf(SumRowsOp op) {
  return {Role("rows", op.getRows(), "RH", kFloats).asMatrix(),
          {"positions", op.getPositions(), "TJ", kI32},
          {"result", op.getResult(), "TJ", kFloats}};
}

std::string stackOf(RankedTensorType input) { return input.getRank() > 2 ? "B" : ""; }

Role roleOfWithin(Value within, StringRef stack) {
  return stack.empty() ? Role("offsets", within, "G", kIndices)
                       : Role("counts", within, stack, kIndices);
}

Roles rolesOf(AmaxOp op) {
  const std::string stack = stackOf(op.getInput().getType());
  return {Role("input", op.getInput(), stack + "RH", kFloats).asMatrix(),
          roleOfWithin(op.getWithin(), stack),
          {"result", op.getResult(), stack + "P", kF32}};
}

Roles rolesOf(QuantizeOp op) {
  const std::string stack = stackOf(op.getInput().getType());
  const int64_t rows = op.getBlock()[0], columns = op.getBlock()[1];
  auto scale = [&](StringRef symbols) {
    return Role("scale", op.getScale(), stack + symbols.str(),
                getElementTypeOrSelf(op.getData()).isInteger() ? kScalesOfInt4 : kScales);
  };
  return {Role("input", op.getInput(), stack + "RH", kFloats).asMatrix().inEitherOrder(),
          stack.empty() ? Role("factor", op.getFactor(), "_", kF32).endingIn(1)
                        : Role("factor", op.getFactor(), stack, kF32),
          roleOfWithin(op.getWithin(), stack),
          Role("data", op.getData(), stack + "RH", kCodes).asMatrix(),
          op.getSwizzled() ? scale("RH_")
                                 .in({gg::kSwizzledRows, gg::kSwizzledBlocks * columns, 1})
                                 .endingIn(int64_t(gg::kSwizzledRows) * gg::kSwizzledBlocks)
          : columns == 0   ? scale("R_").endingIn(1)
                           : scale("RH").in({rows, columns}).inEitherOrder()};
}

Roles getRoles(Operation *op) {
  Roles roles = TypeSwitch<Operation *, Roles>(op)
                    .Case<AmaxOp, CombineOp, HistogramOp, QuantizeOp, RouteOp, SumRowsOp>(
                        [](auto known) { return rolesOf(known); });
  llvm::erase_if(roles, [](const Role &role) { return !role.value; });
  return roles;
}

LogicalResult verifyType(Operation *op, const Role &role) {
  const RankedTensorType type = role.type();
  auto refuse = [&] { return op->emitOpError() << role.name << " "; };
  if (failed(expectElements(op, role.name, type, role.holds)))
    return failure();
  if (type.getRank() != int64_t(role.symbols.size()))
    return refuse() << "must have rank " << role.symbols.size() << ", but is " << type;
  for (auto [symbol, size] : llvm::zip(role.symbols, type.getShape()))
    if (const int64_t limit = limitOf(symbol); size > limit)
      return refuse() << "has a dimension of " << size << ", past the limit of " << limit;
  if (const int64_t last = type.getShape().back();
      type.getElementTypeBitWidth() < 8 && last != kDynamic && last % 2 != 0)
    return refuse() << "packs two elements in a byte, so it cannot have " << last << " columns";

  if (!type.getEncoding() || (!role.matrix && !role.eitherOrder))
    return expectNoEncoding(op, role.name, type);
  auto layout = dyn_cast<LayoutAttr>(type.getEncoding());
  if (!layout || (layout.getOrder() != Order::RowMajor && !role.eitherOrder))
    return refuse() << "must be row-major" << (role.eitherOrder ? " or column-major" : "")
                    << ", but has the encoding " << type.getEncoding();
  return expectLayout(op, role.name, type);
}

/// The first tensor that says how long a symbol is sets it for those after it.
LogicalResult verifyRoles(Operation *op, std::map<char, int64_t> lengths = {}) {
  for (const Role &role : getRoles(op)) {
    if (failed(verifyType(op, role)))
      return failure();
    SmallVector<int64_t> expected(role.type().getShape());
    for (auto [symbol, block, size] : llvm::zip(role.symbols, role.blocks, expected)) {
      if (symbol == '_')
        size = role.last;
      else if (auto known = lengths.find(symbol); known != lengths.end())
        size = llvm::divideCeilSigned(known->second, block);
      else if (size != kDynamic && block == 1)
        lengths[symbol] = size;
    }
    if (failed(verifyCompatibleShape(expected, role.type().getShape())) ||
        (role.last != kDynamic && role.type().getShape().back() != role.last))
      return op->emitOpError() << role.name << " must be " << role.type().clone(expected)
                               << ", but is " << role.type();
  }
  return success();
}

LogicalResult verifyTop(Operation *op, StringRef name, RankedTensorType choices) {
  if (choices.getRank() != 2 || choices.getDimSize(1) < 1)
    return op->emitOpError() << name
                             << " must be T x top, where top is static and at least 1, but is "
                             << choices;
  return success();
}

LogicalResult verifyHistogram(Operation *op, RankedTensorType histogram) {
  if (histogram.getRank() != 2 || !histogram.hasStaticShape() || histogram.getDimSize(0) < 1)
    return op->emitOpError() << "histogram must be P x G, both static and P at least 1, but is "
                             << histogram;
  return success();
}

} // namespace

LogicalResult HistogramOp::verify() {
  return failure(failed(verifyTop(*this, "ids", getIds().getType())) ||
                 failed(verifyHistogram(*this, getType())) || failed(verifyRoles(*this)));
}

LogicalResult RouteOp::verify() {
  const RankedTensorType ids = getIds().getType();
  if (failed(verifyTop(*this, "ids", ids)) ||
      (getHistogram() && failed(verifyHistogram(*this, getHistogram().getType()))))
    return failure();
  if (!getOffsets().getType().hasStaticShape())
    return emitOpError() << "offsets must have a static length, but is " << getOffsets().getType();
  if (bool(getWeights()) != bool(getSorted()))
    return emitOpError("has a fourth result exactly when it has weights");
  if (ids.isDynamicDim(0))
    return verifyRoles(*this);
  if (ids.getDimSize(0) > gg::kMaxExtent / ids.getDimSize(1))
    return emitOpError() << "has more ids than the limit of " << gg::kMaxExtent;
  return verifyRoles(*this, {{'R', ids.getNumElements()}});
}

LogicalResult CombineOp::verify() {
  return failure(failed(verifyTop(*this, "positions", getPositions().getType())) ||
                 failed(verifyRoles(*this)));
}

LogicalResult SumRowsOp::verify() {
  return failure(failed(verifyTop(*this, "positions", getPositions().getType())) ||
                 failed(verifyRoles(*this)));
}

LogicalResult AmaxOp::verify() {
  if (const APFloat divisor = getDivisor(); !divisor.isFinite() || divisor < APFloat(1.0F))
    return emitOpError() << "needs a finite divisor of at least 1, not " << getDivisorAttr();
  return verifyRoles(*this);
}

Value QuantizeOp::getWithin() {
  const OperandRange others = getOthers();
  return !others.empty() && getElementTypeOrSelf(others.back()).isInteger() ? others.back()
                                                                            : Value();
}

Value QuantizeOp::getFactor() {
  return getOthers().size() > size_t(bool(getWithin())) ? getOthers().front() : Value();
}

LogicalResult QuantizeOp::verify() {
  if (getOthers().size() > 1 + size_t(bool(getWithin())))
    return emitOpError("takes at most a factor, and then offsets or counts");
  const ArrayRef<int64_t> block = getBlock();
  const bool inRow =
      block.size() == 2 && block[0] == 1 && llvm::is_contained({0, 16, 32, 64, 128}, block[1]);
  if (!inRow && block != ArrayRef<int64_t>{128, 128})
    return emitOpError() << "block must be [128, 128], or [1, n] with n one of 0, 16, 32, 64 and "
                         << "128, but is [" << block << "]";
  if (getSwizzled() && (!inRow || block[1] == 0))
    return emitOpError() << "cannot swizzle the scales of the block [" << block << "]";
  return verifyRoles(*this);
}

SmallVector<Buffer> gg::grouped_mm::getRowBuffers(Operation *op) {
  if (auto dequantize = dyn_cast<DequantizeOp>(op))
    return getUnpackBuffers(dequantize);
  SmallVector<Buffer> buffers;
  for (const Role &role : getRoles(op)) {
    Buffer &buffer = buffers.emplace_back();
    buffer.name = role.name;
    buffer.value = role.value;
    buffer.symbols = role.symbols;
    buffer.blocks = role.blocks;
    buffer.align = unsigned(role.type().getElementTypeBitWidth() / 8);
    if (role.matrix || role.type().getEncoding()) {
      const LayoutAttr layout = getLayout(role.value);
      buffer.align = layout.getAlign();
      buffer.columnMajor = layout.getOrder() == Order::ColumnMajor;
    }
  }
  return buffers;
}
