//===- KnownIntegers.cpp - What the IR proves of an integer ---------------===//

#include "KnownIntegers.h"

#include "gg/Dialect/GroupedMM/GroupedMM.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;
using namespace gg::grouped_mm;

namespace {

constexpr int kMaxDepth = 256, kMaxSteps = 1 << 16;
constexpr int64_t kAny = KnownIntegers::kAnyEntry;

/// 0 unless it holds integers of up to 64 bits.
unsigned widthOf(Value value) {
  const unsigned width = ConstantIntRanges::getStorageBitwidth(value.getType());
  return width <= 64 ? width : 0;
}

Known unknown(Value value) { return {ConstantIntRanges::maxRange(std::max(widthOf(value), 1U))}; }

Known exactly(const APInt &value) {
  return {ConstantIntRanges::constant(value), value.abs().getZExtValue()};
}

Known either(const Known &a, const Known &b) {
  return {a.range.rangeUnion(b.range), std::gcd(a.multiple, b.multiple)};
}

/// The part of a divisor that outlasts a wrap-around.
uint64_t twosOf(uint64_t multiple) { return multiple & -multiple; }

uint64_t times(uint64_t a, uint64_t b) {
  uint64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? std::max(a, b) : product;
}

uint64_t findMultiple(Operation *op, ArrayRef<Known> operands, const Known &result) {
  auto flags = dyn_cast<arith::ArithIntegerOverflowFlagsInterface>(op);
  auto isNatural = [](const Known &one) { return one.least() >= 0; };
  const bool exact = (flags && flags.hasNoSignedWrap()) ||
                     (isNatural(result) && llvm::all_of(operands, isNatural) &&
                      !result.range.smax().isMaxSignedValue());
  auto wrapped = [&](uint64_t multiple) { return exact ? multiple : twosOf(multiple); };
  if (operands.empty())
    return 1;
  const uint64_t first = operands.front().multiple, last = operands.back().multiple;
  return TypeSwitch<Operation *, uint64_t>(op)
      .Case<arith::AddIOp, arith::SubIOp>([&](auto) { return wrapped(std::gcd(first, last)); })
      .Case([&](arith::MulIOp) { return wrapped(times(first, last)); })
      .Case([&](arith::ShLIOp) {
        return wrapped(
            times(first, uint64_t(1) << std::clamp<int64_t>(operands[1].least(), 0, 62)));
      })
      .Case(
          [&](arith::AndIOp) { return first && last ? std::max(twosOf(first), twosOf(last)) : 0; })
      .Case<arith::OrIOp, arith::XOrIOp>([&](auto) { return twosOf(std::gcd(first, last)); })
      .Case<arith::MinSIOp, arith::MaxSIOp, arith::MinUIOp, arith::MaxUIOp>(
          [&](auto) { return std::gcd(first, last); })
      .Case([&](arith::SelectOp) { return std::gcd(operands[1].multiple, last); })
      .Case<arith::ExtSIOp, arith::IndexCastOp, arith::TruncIOp>(
          [&](auto cast) { return widthOf(cast) >= widthOf(cast.getIn()) ? first : twosOf(first); })
      .Case<arith::ExtUIOp, arith::IndexCastUIOp>([&](auto) { return twosOf(first); })
      .Default(uint64_t(1));
}

bool isVector(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type && type.getRank() == 1;
}

/// Whether an entry of a result is made by one iteration, which has the same number.
bool mapsEntries(linalg::LinalgOp op) {
  return op.getNumLoops() == 1 && op.isAllParallelLoops() &&
         !op->getParentOfType<linalg::LinalgOp>() &&
         llvm::all_of(op.getIndexingMapsArray(),
                      [](AffineMap map) { return map.isProjectedPermutation(); }) &&
         llvm::all_of(op.getDpsInits(), isVector);
}

} // namespace

Known KnownIntegers::find(Value value, int64_t entry) {
  if (widthOf(value) == 0 || depth == kMaxDepth || steps == kMaxSteps)
    return unknown(value);
  if (const auto known = found.find({value, entry}); known != found.end())
    return known->second;
  ++steps, ++depth;
  Known known = findAnew(value, entry);
  --depth;
  if (const std::optional<APInt> constant = known.range.getConstantValue())
    known = exactly(*constant);
  found.insert_or_assign({value, entry}, known);
  return known;
}

Known KnownIntegers::findAnew(Value value, int64_t entry) {
  if (auto argument = dyn_cast<BlockArgument>(value))
    return findArgument(argument, entry);
  if (APInt constant; matchPattern(value, m_ConstantInt(&constant)))
    return exactly(constant);
  const auto result = cast<OpResult>(value);
  const unsigned number = result.getResultNumber();
  return TypeSwitch<Operation *, Known>(result.getOwner())
      .Case([&](linalg::IndexOp op) {
        return entry != kAny && mapsEntries(cast<linalg::LinalgOp>(op->getParentOp()))
                   ? exactly(APInt(widthOf(value), entry))
                   : unknown(value);
      })
      .Case([&](linalg::LinalgOp op) {
        if (mapsEntries(op))
          return find(op.getBlock()->getTerminator()->getOperand(number), entry);
        return find(op.getRegionOutputArgs()[number]);
      })
      .Case([&](scf::ForOp op) { return find(op.getRegionIterArg(number)); })
      .Case([&](scf::IfOp op) {
        return either(find(op.thenYield().getOperand(number), entry),
                      find(op.elseYield().getOperand(number), entry));
      })
      .Case([&](tensor::ExtractOp op) {
        return find(op.getTensor(), findIndex(op.getIndices(), entry));
      })
      .Default([&](Operation *op) {
        return !isa<TensorType>(value.getType()) || op->hasTrait<OpTrait::Elementwise>()
                   ? compute(result, entry)
                   : findInTensor(result, entry);
      });
}

int64_t KnownIntegers::findIndex(ValueRange indices, int64_t entry) {
  if (indices.size() != 1)
    return kAny;
  const Known index = find(indices[0], entry);
  return index.least() == index.most() && index.least() >= 0 && index.least() < kMaxGroups
             ? index.least()
             : kAny;
}

Known KnownIntegers::findInTensor(OpResult result, int64_t entry) {
  if (!isVector(result))
    entry = kAny;
  auto anyOf = [&](ValueRange values) {
    Known all = values.empty() ? unknown(result) : find(values.front());
    for (const Value value : values)
      all = either(all, find(value));
    return all;
  };
  if (const auto values = getConstantValues(result);
      values && entry < int64_t(values->size()) && !values->empty()) {
    auto at = [&](int64_t value) {
      return exactly(APInt(widthOf(result), value, /*isSigned=*/true));
    };
    Known all = at((*values)[std::max<int64_t>(entry, 0)]);
    for (const int64_t value : ArrayRef(*values).take_front(entry == kAny ? values->size() : 0))
      all = either(all, at(value));
    return all;
  }
  return TypeSwitch<Operation *, Known>(result.getOwner())
      .Case([&](tensor::CastOp op) { return find(op.getSource(), entry); })
      .Case<tensor::SplatOp, tensor::ExpandShapeOp, tensor::CollapseShapeOp>(
          [&](auto op) { return find(op->getOperand(0)); })
      // Whatever is read from it has been written since.
      .Case([&](tensor::EmptyOp) { return Known{unknown(result).range, 0}; })
      .Case([&](tensor::FromElementsOp op) {
        return entry != kAny && entry < op->getNumOperands() ? find(op->getOperand(entry))
                                                             : anyOf(op.getElements());
      })
      .Case([&](tensor::InsertOp op) {
        const int64_t index = findIndex(op.getIndices(), kAny);
        if (index == kAny || entry == kAny)
          return either(find(op.getScalar()), find(op.getDest(), entry));
        return index == entry ? find(op.getScalar()) : find(op.getDest(), entry);
      })
      .Case([&](tensor::ConcatOp op) {
        for (const Value part : op.getInputs()) {
          const int64_t length = cast<ShapedType>(part.getType()).getDimSize(0);
          if (entry == kAny || ShapedType::isDynamic(length))
            break;
          if (entry < length)
            return find(part, entry);
          entry -= length;
        }
        return anyOf(op.getInputs());
      })
      .Case([&](tensor::ExtractSliceOp op) {
        if (entry == kAny || !isVector(op.getSource()) || op.getStaticOffsets()[0] < 0 ||
            op.getStaticStrides()[0] != 1)
          return find(op.getSource());
        return find(op.getSource(), op.getStaticOffsets()[0] + entry);
      })
      .Case([&](tensor::InsertSliceOp op) {
        if (entry == kAny || !isVector(op.getSource()) || op.getStaticOffsets()[0] < 0 ||
            op.getStaticSizes()[0] < 0 || op.getStaticStrides()[0] != 1)
          return either(find(op.getSource()), find(op.getDest(), entry));
        const int64_t within = entry - op.getStaticOffsets()[0];
        return within >= 0 && within < op.getStaticSizes()[0] ? find(op.getSource(), within)
                                                              : find(op.getDest(), entry);
      })
      .Default(unknown(result));
}

Known KnownIntegers::findArgument(BlockArgument argument, int64_t entry) {
  Operation *owner = argument.getOwner()->getParentOp();
  if (auto loop = dyn_cast<scf::ForOp>(owner); loop && argument != loop.getInductionVar())
    return findCarried(argument, loop.getTiedLoopInit(argument)->get(),
                       loop.getTiedLoopYieldedValue(argument)->get());
  auto op = dyn_cast<linalg::LinalgOp>(owner);
  if (!op)
    return unknown(argument);
  OpOperand *operand = op.getMatchingOpOperand(argument);
  if (mapsEntries(op))
    return find(operand->get(), isVector(operand->get()) ? entry : kAny);
  if (!op.isDpsInit(operand))
    return find(operand->get());
  return findCarried(argument, operand->get(), op.getMatchingYieldValue(operand)->get());
}

/// Tries the first value's divisor, and lowers it until a turn of the loop keeps it.
Known KnownIntegers::findCarried(Value carried, Value first, Value next) {
  Known known = unknown(carried);
  if (const auto tried = assumed.find(carried); tried != assumed.end())
    return {known.range, tried->second};
  known.multiple = find(first).multiple;
  for (bool settled = false; !settled;) {
    assumed[carried] = known.multiple;
    const uint64_t kept = std::gcd(known.multiple, find(next).multiple);
    settled = std::exchange(known.multiple, kept) == kept;
    if (!settled)
      found.clear();
  }
  assumed.erase(carried);
  return known;
}

Known KnownIntegers::compute(OpResult result, int64_t entry) {
  Known known = unknown(result);
  auto op = dyn_cast<InferIntRangeInterface>(result.getOwner());
  if (!op || op->getNumRegions() > 0 ||
      (!isa<tensor::DimOp>(op) &&
       llvm::any_of(op->getOperands(), [](Value one) { return widthOf(one) == 0; })))
    return known;
  const SmallVector<Known, 3> operands =
      llvm::map_to_vector<3>(op->getOperands(), [&](Value operand) {
        return find(operand, isVector(operand) == isVector(result) ? entry : kAny);
      });
  const auto ranges = llvm::map_to_vector<3>(
      operands, [](const Known &one) { return IntegerValueRange(one.range); });
  op.inferResultRangesFromOptional(ranges, [&](Value value, const IntegerValueRange &range) {
    if (value == result && !range.isUninitialized() &&
        range.getValue().smin().getBitWidth() == widthOf(result))
      known.range = range.getValue();
  });
  known.multiple = findMultiple(op, operands, known);
  return known;
}
