//===- Product.cpp - The reference of a matmul and of the ops around it ---===//

#include "Reference.h"
#include "Scalars.h"
#include "gg/Dialect/GroupedMM/RowOps.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace gg::trial;
using namespace gg::grouped_mm;

namespace {

/// Whether a kernel may multiply the operand's codes themselves.
bool isQuantized(Value operand) {
  operand = skipReshapes(operand);
  Operation *op = operand.getDefiningOp();
  if (isa_and_present<GatherOp, linalg::TransposeOp>(op))
    return isQuantized(op->getOperand(0));
  return isa_and_present<DequantizeOp>(op);
}

/// The terms of a row of lhs or of a column of rhs.
struct Line {
  std::vector<float> centres;
  /// Empty where all are exact.
  std::vector<float> radii, spreads;
  bool unbounded = false;
};

class Product {
public:
  Product(Reference &reference, MatmulOp op)
      : reference(reference), form(op.getForm()), groups(reference.groups(op)),
        type(*semanticsOf(op.getType())),
        operands{&reference[op.getLhs()], &reference[op.getRhs()]}, alpha(find(op.getAlpha())),
        bias(find(op.getBias())), held(find(op.getAccumulate())),
        narrow(isQuantized(op.getLhs()) && isQuantized(op.getRhs())) {}

  /// None for an element that the op promises to be zero.
  std::optional<int64_t> findGroup(At at) const {
    if (form == Form::RaggedK)
      return groups.begin(at[0]) < groups.ends[at[0]] ? std::optional(at[0]) : std::nullopt;
    if (form == Form::Batched)
      return at[1] < groups.ends[at[0]] ? std::optional(at[0]) : std::nullopt;
    const int64_t group = groups.find(at[form == Form::RaggedN]);
    return group < int64_t(groups.ends.size()) ? std::optional(group) : std::nullopt;
  }

  Bound element(At at) {
    const std::optional<int64_t> group = findGroup(at);
    if (!group)
      return held ? (*held)(at) : Bound();
    const int64_t row = at.end()[-2], column = at.back();
    const Line &left = line(0, *group, row);
    Bound value = multiply(left, line(1, *group, column));
    if (alpha)
      value = value * (*alpha)({*group});
    if (bias)
      value = addLoosely(value, (*bias)({*group, form == Form::RaggedN ? row : column}));
    return mayRound(held ? addLoosely(value, (*held)(at)) : value, type);
  }

private:
  Node *find(Value tensor) { return tensor ? &reference[tensor] : nullptr; }

  /// A kernel may add the term in any order.
  static Bound addLoosely(const Bound &sum, const Bound &term) {
    const Number slack = std::isfinite(term.centre) ? std::abs(term.centre) * 0x1p-22 : 0;
    return sum + term + Bound::around(0, slack, slack / 2);
  }

  /// It is decoded at its first use.
  const Line &line(int side, int64_t group, int64_t index) {
    const auto [entry, fresh] = lines[side].try_emplace({group, index});
    Line &terms = entry->second;
    if (!fresh)
      return terms;
    Node &operand = *operands[side];
    Position at(operand.shape.size(), group);
    at.end()[side - 2] = index;
    const int64_t first = form == Form::RaggedK ? groups.begin(group) : 0;
    const int64_t end = form == Form::RaggedK ? groups.ends[group] : operand.shape.end()[-1 - side];
    terms.centres.reserve(end - first);
    for (int64_t &k = at.end()[-1 - side] = first; k < end; ++k) {
      const Bound term = operand.formula.inGroup ? operand.formula.inGroup(at, group) : operand(at);
      terms.centres.push_back(float(term.centre));
      terms.unbounded |= term.unbounded();
      if (term.isExact())
        continue;
      terms.radii.resize(end - first);
      terms.spreads.resize(end - first);
      terms.radii[k - first] = float(term.radius());
      terms.spreads[k - first] = float(term.spread);
    }
    reference.work += double(end - first);
    return terms;
  }

  /// The radius and the spread that one side's errors give the sum. Those have random signs, but
  /// for the part that is the same share of every term.
  static std::pair<double, double> carry(const Line &own, const Line &other) {
    double worst = 0, squares = 0, shared = 0;
    for (size_t k = 0; k < own.radii.size(); ++k) {
      const double factor = std::abs(other.centres[k]) + (other.radii.empty() ? 0 : other.radii[k]);
      worst += own.radii[k] * factor;
      squares += own.spreads[k] * factor * own.spreads[k] * factor;
      shared += double(std::copysign(own.spreads[k], own.centres[k])) * other.centres[k];
    }
    const double spread = std::sqrt(squares);
    return {std::min(worst, kSpreads * spread + 2 * std::abs(shared)), spread};
  }

  Bound multiply(const Line &a, const Line &b) {
    const size_t depth = a.centres.size();
    reference.work += double(depth + a.radii.size() + b.radii.size());
    if (a.unbounded || b.unbounded)
      return Bound::unknown();
    double sum = 0, magnitude = 0, squares = 0;
    for (size_t k = 0; k < depth; ++k) {
      const double term = double(a.centres[k]) * b.centres[k];
      sum += term;
      magnitude += std::abs(term);
      squares += term * term;
    }
    // Instructions on narrow values may keep only 14 bits within 128 terms.
    const double own =
        magnitude * (1 + std::sqrt(depth)) * 0x1p-22 + (narrow ? std::sqrt(squares) * 0x1p-7 : 0);
    const auto [leftRadius, leftSpread] = carry(a, b);
    const auto [rightRadius, rightSpread] = carry(b, a);
    return Bound::around(sum, own + leftRadius + rightRadius,
                         std::hypot(own / 2, leftSpread, rightSpread));
  }

  Reference &reference;
  const Form form;
  const Groups &groups;
  const llvm::fltSemantics &type;
  const std::array<Node *, 2> operands;
  Node *const alpha, *const bias, *const held;
  const bool narrow;
  std::array<std::map<std::pair<int64_t, int64_t>, Line>, 2> lines;
};

Formula describe(Reference &reference, MatmulOp op) {
  const auto product = std::make_shared<Product>(reference, op);
  return {[=](At at) { return product->element(at); }, true,
          [=](At at) { return !product->findGroup(at); }};
}

Formula describe(Reference &reference, DequantizeOp op) {
  Node &data = reference[op.getData()], &scales = reference[op.getScale()];
  Node *factors = op.getFactor() ? &reference[op.getFactor()] : nullptr;
  Node *zeros = op.getZero() ? &reference[op.getZero()] : nullptr;
  const int usualZero = getElementTypeOrSelf(op.getData()).isInteger() ? gg::kUsualZero : 0;
  const llvm::fltSemantics &type = *semanticsOf(op.getType());
  // The product of a code and a scale of 8 bits is exact, and a matmul takes the factor in f32,
  // unless that has parts.
  const bool rounds = op.getPartedDim() || op.getScale().getType().getElementTypeBitWidth() > 8 ||
                      !llvm::all_of(op->getUsers(), llvm::IsaPred<MatmulOp>);
  auto inGroup = [&data, &scales, &type, op, factors, zeros, usualZero, rounds,
                  block = op.getBlock(), swizzled = op.getSwizzled()](At at, int64_t group) {
    const Position place = findScale(block, swizzled, scales.shape.size(), at, group);
    const Bound zero = zeros ? (*zeros)(place) : Bound::exactly(usualZero);
    if (!zero.isExact())
      return Bound::unknown();
    const Bound code = usualZero == 0
                           ? data(exchangeDealt(op, at))
                           : data(at) + Bound::exactly(-Number(uint8_t(int64_t(zero.low))));
    const Bound scale = scales(place);
    Position part = {!factors || factors->shape[0] == 1 ? 0 : group};
    for (size_t dim = 1; factors && dim < factors->shape.size(); ++dim)
      part.push_back(at[dim] * factors->shape[dim] / data.shape[dim]);
    const Bound factor = factors ? (*factors)(part) : Bound::exactly(1);
    // What f32 loses here is within the error of a sum.
    const Bound value = code.isExact() && scale.isExact() && factor.isExact()
                            ? Bound::exactly(code.low * scale.low * factor.low)
                            : code * scale * factor;
    if (!rounds || value.unbounded())
      return value;
    // A kernel may round with or without the factor, and with a power of two that it takes out.
    const Number size = std::abs(value.centre) + value.radius();
    const Number error = size * roundingError(1, type) * (1 + 0x1p-6) + size * 0x1p-22 +
                         roundingError(0, type) * std::max<Number>(std::abs(factor.centre), 1);
    return Bound::around(value.centre, value.radius() + error, std::hypot(value.spread, error));
  };
  auto element = [=](At at) { return inGroup(at, at.size() == 3 ? at[0] : 0); };
  return {element, false, nullptr, inGroup};
}

Formula describe(Reference &reference, GatherOp op) {
  Node &source = reference[op.getSource()], &rows = reference[op.getRows()];
  return {[&source, &rows, dim = op.getDim(), zero = zeroOf(op.getType())](At at) {
    const Bound row = rows({at[dim]});
    if (!row.isExact())
      return Bound::unknown();
    if (row.low < 0 || row.low >= source.shape[dim])
      return Bound::exactly(zero);
    Position picked(at);
    picked[dim] = int64_t(row.low);
    return source(picked);
  }};
}

Formula describe(Reference &reference, ScatterOp op) {
  constexpr int64_t kNone = -1, kSeveral = -2;
  Node &value = reference[op.getValue()], &into = reference[op.getInto()];
  const auto sources = std::make_shared<std::vector<int64_t>>(into.shape[0], kNone);
  for (auto [source, row] : llvm::enumerate(reference.integers(op.getRows())))
    if (0 <= row && row < into.shape[0])
      (*sources)[row] = (*sources)[row] == kNone ? int64_t(source) : kSeveral;
  auto element = [&value, &into, sources](At at) {
    const int64_t source = (*sources)[at[0]];
    return source == kNone      ? into(at)
           : source == kSeveral ? Bound::unknown()
                                : value({source, at[1]});
  };
  auto isFixed = [&value, sources, given = isa<BlockArgument>(op.getInto())](At at) {
    const int64_t source = (*sources)[at[0]];
    return source == kNone ? given : source >= 0 && value.isFixed({source, at[1]});
  };
  return {element, false, isFixed};
}

class Epilogue {
public:
  Epilogue(Reference &reference, EpilogueOp op, size_t result)
      : reference(reference), op(op), part(op.getResultPart(result)),
        type(*semanticsOf(op.getResult(result).getType())), product(reference[op.getInputs()[0]]),
        groups(reference.groups(op.getMatmul())), form(op.getMatmul().getForm()),
        width(product.shape.back() / countValues(op.getInputPart(0))) {
    for (const size_t before : llvm::seq(result))
      firstValue += countValues(op.getResultPart(before));
  }

  /// Where the columns are pairs or sums, they say nothing about that.
  bool isZero(At at) const { return product.isFixed(at); }

  Bound element(At at) {
    if (isZero(at))
      return {};
    const int64_t column = at.back();
    if (part == Part::Concatenated)
      return mayRound(yielded(at, column % width, column / width), type);
    if (part == Part::Interleaved)
      return mayRound(yielded(at, column / 2, column % 2), type);
    if (part != Part::Sums)
      return mayRound(yielded(at, column, 0), type);
    Bound sum;
    Number magnitude = 0;
    const int64_t first = column * EpilogueOp::kSummedColumns;
    for (const int64_t own :
         llvm::seq(first, std::min(first + EpilogueOp::kSummedColumns, width))) {
      const Bound term = yielded(at, own, 0);
      sum = sum + term;
      magnitude += std::isfinite(term.centre) ? std::abs(term.centre) : 0;
    }
    // They are added in any order.
    return mayRound(sum + Bound::around(0, magnitude * 0x1p-20, magnitude * 0x1p-21), type);
  }

private:
  Bound yielded(At at, int64_t column, int64_t half) {
    const int64_t row = at.end()[-2];
    const int64_t group =
        at.size() == 3 ? at[0] : groups.find(form == Form::RaggedN ? column : row);
    SmallVector<Bound> arguments;
    for (auto [index, input] : llvm::enumerate(op.getInputs())) {
      Node &node = reference[input];
      auto take = [&](At position) {
        arguments.push_back(node(position.take_back(node.shape.size())));
      };
      const Part own = op.getInputPart(index);
      if (own == Part::Row || own == Part::Column)
        take({group, own == Part::Row ? row : column});
      else
        take({group, row, own == Part::Interleaved ? 2 * column : column});
      if (countValues(own) == 2)
        take({group, row, own == Part::Interleaved ? 2 * column + 1 : width + column});
    }
    return reference.run(*op.getBody(), arguments)[firstValue + half];
  }

  Reference &reference;
  EpilogueOp op;
  const Part part;
  const llvm::fltSemantics &type;
  Node &product;
  const Groups &groups;
  const Form form;
  const int64_t width;
  size_t firstValue = 0;
};

} // namespace

Position gg::trial::findScale(ArrayRef<int64_t> block, bool swizzled, size_t rank, At element,
                              int64_t group) {
  auto blockAt = [&](int side) {
    return block[side] == 0 ? 0 : element.end()[side - 2] / block[side];
  };
  if (!swizzled)
    return Position(At{group, blockAt(0), blockAt(1)}.take_back(rank));
  const int rowSide = block[0] == 1 ? 0 : 1;
  const int64_t r = blockAt(rowSide), c = blockAt(1 - rowSide);
  return Position(
      At{group, r / 128, c / 4, r % 32 * 16 + r % 128 / 32 * 4 + c % 4}.take_back(rank));
}

Formula gg::trial::describeProduct(Reference &reference, OpResult result) {
  return TypeSwitch<Operation *, Formula>(result.getOwner())
      .Case<MatmulOp, DequantizeOp, GatherOp, ScatterOp>(
          [&](auto op) { return describe(reference, op); })
      .Case([&](EpilogueOp op) -> Formula {
        const auto epilogue = std::make_shared<Epilogue>(reference, op, result.getResultNumber());
        return {[=](At at) { return epilogue->element(at); }, true,
                [=](At at) { return epilogue->isZero(at); }};
      })
      .Default(Formula());
}
