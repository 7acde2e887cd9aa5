//===- VerifyOffsets.cpp - Offsets that the IR proves wrong ---------------===//

#include "KnownIntegers.h"
#include "gg/Dialect/GroupedMM/Passes.h"
#include "gg/Dialect/GroupedMM/Shapes.h"
#include "gg/Dialect/GroupedMM/Sizes.h"
#include "gg/Runtime/Offsets.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <numeric>

namespace gg::grouped_mm {
#define GEN_PASS_DEF_VERIFYOFFSETSPASS
#include "gg/Dialect/GroupedMM/Passes.h.inc"
} // namespace gg::grouped_mm

using namespace mlir;
using namespace gg::grouped_mm;
using Rule = gg::OffsetsPlan::Rule;

namespace {

/// With more groups than this, only the last is looked at on its own.
constexpr int64_t kMaxEntries = 4096;

/// An offset or a count is a multiple of `multiple`, from `least` to `most`.
struct Bounds {
  std::string name;
  int64_t least, most;
  uint64_t multiple;
};

/// A vector of offsets, sizes or counts, and what it must obey.
struct Division {
  Operation *op;
  Value vector;
  /// Either may be dynamic.
  int64_t groups, extent;
  Rule rule;
  int64_t multiple = 1;
  bool sizes = false;

  bool isItemized() const { return ShapedType::isStatic(groups) && groups <= kMaxEntries; }
};

SmallVector<Bounds> findBounds(const Division &division) {
  const StringRef noun = division.sizes                  ? "size"
                         : division.rule == Rule::Counts ? "count"
                                                         : "offset";
  KnownIntegers integers;
  SmallVector<Bounds> all;
  auto add = [&](int64_t group) {
    const Known known = integers.find(division.vector, group);
    all.push_back({(group < 0 ? "each " + noun : "the " + noun + " of group " + Twine(group)).str(),
                   known.least(), known.most(), known.multiple});
  };
  if (!division.isItemized())
    add(ShapedType::isDynamic(division.groups) || division.sizes ? KnownIntegers::kAnyEntry
                                                                 : division.groups - 1);
  for (int64_t group = 0; division.isItemized() && group < division.groups; ++group)
    add(group);
  return all;
}

/// Of the last offset, given that no size is negative.
Bounds sumUp(const Division &division, ArrayRef<Bounds> sizes) {
  Bounds sum = {"the sum of the sizes", 0, division.isItemized() ? 0 : INT64_MAX, 0};
  for (const Bounds &size : sizes) {
    sum.least += std::clamp<int64_t>(size.least, 0, kMaxSummedSize);
    sum.most += division.isItemized() ? std::clamp<int64_t>(size.most, 0, kMaxSummedSize) : 0;
    sum.multiple = std::gcd(sum.multiple, size.multiple);
  }
  return sum;
}

LogicalResult verifyBounds(const Division &division, SmallVector<Bounds> all) {
  Operation *op = division.op;
  const bool known = ShapedType::isStatic(division.extent);
  const int64_t extent = known ? division.extent : gg::kMaxExtent;
  if (division.sizes)
    all.push_back(sumUp(division, all));
  int64_t reached = 0;
  for (const Bounds &one : all) {
    if (one.most < 0)
      return op->emitOpError() << one.name << " is negative: it is at most " << one.most;
    if (one.least > extent)
      return op->emitOpError() << one.name << " is at least " << one.least << ", past the "
                               << (known ? "" : "largest ") << "extent " << extent;
    if (one.most < reached)
      return op->emitOpError() << one.name << " is at most " << one.most
                               << ", below an offset before it, which is at least " << reached;
    if (division.rule != Rule::Counts && !division.sizes)
      reached = std::max(reached, one.least);
  }
  if (division.rule != Rule::Cover || !known || extent == 0 || all.empty())
    return success();
  const Bounds &last = all.back();
  if (last.most >= extent && (last.multiple == 0 || extent % last.multiple == 0))
    return success();
  InFlightDiagnostic error = op->emitOpError();
  error << "offsets cannot end at the extent " << extent << ": " << last.name << " is ";
  if (last.most < extent)
    error << (last.least < last.most ? "at most " : "") << last.most;
  else
    error << "a multiple of " << last.multiple;
  return error << "; cover every row, or allow spare rows with `tail zero`";
}

/// `values` are the offsets or counts, if all are known. It may find them out.
LogicalResult verify(const Division &division, std::optional<SmallVector<int64_t>> &values) {
  if (!values) {
    const SmallVector<Bounds> all = findBounds(division);
    if (!division.isItemized() ||
        llvm::any_of(all, [](const Bounds &one) { return one.least != one.most; }))
      return verifyBounds(division, all);
    values = llvm::map_to_vector(all, [](const Bounds &one) { return one.least; });
    if (division.sizes)
      sumSizes(*values);
  }
  if (const std::optional<gg::FaultRecord> fault =
          gg::findFault(values->data(), values->size(),
                        ShapedType::isDynamic(division.extent) ? -1 : division.extent,
                        division.rule, division.multiple))
    return division.op->emitOpError(gg::describe(*fault));
  return success();
}

/// It may be told by a cast before the matmul, or by one right after.
int64_t findExtent(MatmulOp op, char symbol) {
  for (const Operand &tensor : op.getNamedTensors()) {
    const size_t dim = tensor.symbols.find(symbol);
    SmallVector<Value> same = {tensor.value};
    for (Operation *user : tensor.value.getUsers())
      if (isa<tensor::CastOp>(user) && user->getBlock() == op->getBlock())
        same.push_back(user->getResult(0));
    for (const Value value : ArrayRef(same).take_front(dim == StringRef::npos ? 0 : same.size()))
      if (const int64_t size = findStaticSize(value, int64_t(dim));
          size >= 0 && size <= gg::kMaxExtent)
        return size;
  }
  return op.getExtents()[symbol];
}

LogicalResult verify(MatmulOp op, OpBuilder &b) {
  if (!op.getDivider() && !op.getStaticOffsets())
    return success();
  const Division division = {op,
                             op.getDivider(),
                             findExtent(op, 'G'),
                             findExtent(op, raggedSymbol(op.getForm())),
                             op.getRule(),
                             op.getOffsetsMultiple(),
                             op.getSizes()};
  std::optional<SmallVector<int64_t>> values = getConstantValues(op);
  if (failed(verify(division, values)))
    return failure();
  if (!values || !op.getOffsets()) {
    sizesToOffsets(b, op);
    return success();
  }
  op.getOffsetsMutable().clear();
  op.setStaticOffsets(*values);
  op.setSizes(false);
  // A cast may have hidden how many there are.
  return op.verify();
}

LogicalResult verify(QuantizeOp op) {
  const Value within = op.getWithin();
  if (!within)
    return success();
  const int64_t rank = op.getInput().getType().getRank();
  std::optional<SmallVector<int64_t>> values = getConstantValues(within);
  return verify({op, within, findStaticSize(within, 0), findStaticSize(op.getInput(), rank - 2),
                 rank == 3 ? Rule::Counts : Rule::ZeroTail},
                values);
}

struct VerifyOffsets : gg::grouped_mm::impl::VerifyOffsetsPassBase<VerifyOffsets> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    getOperation()->walk([&](Operation *op) {
      if (isa_and_present<GroupedMMDialect>(op->getDialect()) && op->getNumResults() > 0)
        (void)foldCasts(rewriter, op);
      if ((isa<MatmulOp>(op) && failed(::verify(cast<MatmulOp>(op), rewriter))) ||
          (isa<QuantizeOp>(op) && failed(::verify(cast<QuantizeOp>(op)))))
        signalPassFailure();
    });
  }
};

} // namespace
