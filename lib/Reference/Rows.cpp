//===- Rows.cpp - The reference of the ops on rows ------------------------===//

#include "Reference.h"
#include "Scalars.h"
#include "gg/Dialect/GroupedMM/Fusion.h"
#include "gg/Dialect/GroupedMM/RowOps.h"

#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;
using namespace gg::trial;
using namespace gg::grouped_mm;

namespace {

constexpr Number kLeastScale = 0x1p-126;

Formula tabulate(std::vector<int64_t> values, const Position &shape) {
  return {[values = std::move(values), shape](At at) {
    return Bound::exactly(values[flatten(at, shape)]);
  }};
}

Formula describe(Reference &reference, RouteOp op, Value result) {
  const std::vector<int64_t> ids = reference.integers(op.getIds());
  const Position &choices = reference.shapes.at(op.getIds());
  const int64_t groups = op.getOffsets().getType().getDimSize(0);
  std::vector<int64_t> order, ends(groups);
  for (auto [choice, id] : llvm::enumerate(ids)) {
    if (id < 0 || id >= groups)
      continue;
    order.push_back(int64_t(choice));
    ++ends[id];
  }
  llvm::sort(order,
             [&](int64_t a, int64_t b) { return std::pair(ids[a], a) < std::pair(ids[b], b); });
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  if (result == op.getOffsets())
    return tabulate(ends, {groups});
  if (result == op.getSorted())
    return {[&weights = reference[op.getWeights()], order](At at) {
      return size_t(at[0]) < order.size() ? weights(unflatten(order[at[0]], weights.shape))
                                          : Bound();
    }};
  std::vector<int64_t> values(ids.size(), -1);
  for (auto [row, choice] : llvm::enumerate(order)) {
    if (result == op.getTokens())
      values[row] = choice / choices[1];
    else
      values[choice] = int64_t(row);
  }
  return tabulate(std::move(values), reference.shapes.at(result));
}

/// Runs `use` on the row that a position names, if there is one. False if that is not known.
bool withRow(Node &rows, const Bound &position, function_ref<void(int64_t)> use) {
  if (position.isExact() && position.low >= 0 && position.low < rows.shape[0])
    use(int64_t(position.low));
  return position.isExact();
}

Formula describe(Reference &reference, CombineOp op) {
  Node &rows = reference[op.getRows()], &positions = reference[op.getPositions()];
  Node *weights = op.getWeights() ? &reference[op.getWeights()] : nullptr;
  auto element = [&reference, &rows, &positions, weights, type = semanticsOf(op.getType())](At at) {
    Bound sum;
    for (const int64_t choice : llvm::seq(positions.shape[1])) {
      reference.work += Reference::kStepCost;
      auto add = [&](int64_t row) {
        const Bound term = rows({row, at[1]});
        sum = sum + (weights ? term * (*weights)({at[0], choice}) : term);
      };
      if (!withRow(rows, positions({at[0], choice}), add))
        return Bound::unknown();
    }
    return round(sum, *type);
  };
  return {element, true};
}

Formula describe(Reference &reference, SumRowsOp op) {
  Node &rows = reference[op.getRows()], &positions = reference[op.getPositions()];
  auto element = [&reference, &rows, &positions, type = semanticsOf(op.getType())](At at) {
    Number sum = 0, magnitude = 0, radius = 0, spread = 0;
    auto add = [&](int64_t row) {
      for (const int64_t column : llvm::seq(rows.shape[1])) {
        const Bound term = rows({row, column});
        sum += term.centre;
        magnitude += std::abs(term.centre);
        radius += term.radius();
        spread += term.spread;
      }
      reference.work += double(rows.shape[1]) * Reference::kStepCost / 4;
    };
    if (!withRow(rows, positions(at), add) || std::isinf(radius))
      return Bound::unknown();
    const Number own = magnitude * (1 + std::sqrt(rows.shape[1])) * 0x1p-23;
    return round(Bound::around(sum, radius + own, spread + own / 2), *type);
  };
  return {element, true};
}

/// The largest magnitude so far. It is NaN once a value is not finite.
struct Largest {
  void add(const Bound &value) {
    if (!std::isfinite(value.centre)) {
      finite = false;
      return;
    }
    bound.low = std::max({bound.low, value.low, -value.high});
    bound.high = std::max({bound.high, value.high, -value.low});
    bound.centre = std::max(bound.centre, std::abs(value.centre));
    bound.spread = std::max(bound.spread, value.spread);
  }

  Bound bound;
  bool finite = true;
};

/// Those of a matrix that `within` does not leave out.
int64_t countRows(const Groups &groups, int64_t matrix) {
  return groups.batched ? groups.ends[matrix] : groups.countRows();
}

/// `value / divisor`, where a kernel multiplies by a reciprocal or divides roughly.
Bound divide(const Bound &value, const Bound &divisor) {
  static const Step rough = {[](const Number *x) { return x[0] / x[1]; }, 0x1p-21};
  static const Step exact = {rough.apply};
  int exponent = 0;
  const bool shifts = divisor.isExact() && std::frexp(divisor.low, &exponent) == 0.5;
  return (shifts ? exact : rough)({value, divisor});
}

Bound clamp(const Bound &value, Number least, Number most) {
  return Step{[=](const Number *x) { return std::clamp(x[0], least, most); }}(value);
}

Number largestOf(const llvm::fltSemantics &type) {
  return APFloat::getLargest(type).convertToDouble();
}

class Quantizer {
public:
  Quantizer(Reference &reference, QuantizeOp op)
      : reference(reference), op(op), input(reference[op.getInput()]),
        factors(op.getFactor() ? &reference[op.getFactor()] : nullptr),
        groups(reference.groups(op)), codeType(semanticsOf(op.getData().getType())),
        limit(codeType ? largestOf(*codeType) : gg::kUsualZero - 1) {}

  Bound scale(At at) {
    const bool stacked = input.shape.size() == 3;
    const int64_t matrix = stacked ? at[0] : 0, height = input.shape.end()[-2];
    const int64_t blockRows = op.getBlock()[0], width = input.shape.back();
    const int64_t blockColumns = op.getBlock()[1] ? op.getBlock()[1] : width;
    int64_t row = at.end()[-2] * blockRows, column = at.back() * blockColumns;
    if (op.getSwizzled()) {
      row = at.end()[-3] * gg::kSwizzledRows + at.back() / 16 + at.back() / 4 % 4 * 32;
      column = (at.end()[-2] * gg::kSwizzledBlocks + at.back() % 4) * blockColumns;
      if (row >= height || column >= width)
        return Bound::exactly(zeroOf(op.getScale().getType()));
    }
    const Box block = {{matrix, row, column},
                       {matrix + 1, std::min(row + blockRows, countRows(groups, matrix)),
                        std::min(column + blockColumns, width)}};
    Largest largest;
    block.forEach([&](At own) {
      largest.add(input(own.drop_front(!stacked)));
      reference.work += Reference::kStepCost / 4;
    });
    if (!largest.finite)
      return Bound::exactly(NAN);
    if (largest.bound.unbounded())
      return Bound::unknown();
    return chooseScale(withoutFactor(largest.bound, matrix));
  }

  Bound code(At at) {
    const int64_t matrix = at.size() == 3 ? at[0] : 0;
    Node &scales = reference[op.getScale()];
    const Position place =
        findScale(op.getBlock(), op.getSwizzled(), scales.shape.size(), at, matrix);
    Bound scale = scales(place);
    // Of the scales that are right, the codes must suit the one that the program has chosen.
    if (const Tensor *found = reference.found.lookup(op.getScale()))
      if (const Number chosen = (*found)[place]; scale.low <= chosen && chosen <= scale.high)
        scale = Bound::exactly(chosen);
    if (std::isnan(scale.low) || at.end()[-2] >= countRows(groups, matrix))
      return Bound::exactly(codeType ? 0 : gg::kUsualZero);
    reference.work += Reference::kStepCost;
    const Bound value = clamp(divide(withoutFactor(input(at), matrix), scale), -limit, limit);
    auto toInteger = [](const Number *x) { return std::nearbyint(x[0]) + gg::kUsualZero; };
    return codeType ? round(value, *codeType)
                    : Step{toInteger, 0, 0, nullptr, /*jumps=*/true}(value);
  }

private:
  Bound withoutFactor(const Bound &value, int64_t matrix) {
    return factors ? divide(value, (*factors)({matrix})) : value;
  }

  Bound chooseScale(const Bound &largest) {
    const Type element = op.getScale().getType().getElementType();
    const llvm::fltSemantics &type = *semanticsOf(element);
    if (isa<Float8E8M0FNUType, BFloat16Type>(element)) {
      auto roundUp = [limit = limit, &type](const Number *x) {
        const Number wanted = std::max(x[0] / limit, kLeastScale);
        const Number step =
            std::ldexp(Number(1), std::ilogb(wanted) + 1 - int(APFloat::semanticsPrecision(type)));
        return std::ceil(wanted / step) * step;
      };
      return Step{roundUp, 0, 0, nullptr, /*jumps=*/true}(largest);
    }
    const Number least =
        element.isF32() ? kLeastScale : APFloat::getSmallest(type).convertToDouble();
    return round(clamp(divide(largest, Bound::exactly(limit)), least, largestOf(type)), type);
  }

  Reference &reference;
  QuantizeOp op;
  Node &input;
  Node *const factors;
  const Groups &groups;
  const llvm::fltSemantics *const codeType;
  const Number limit;
};

/// Which elements a part holds depends on the target, so only the largest part is known.
Formula describe(Reference &reference, AmaxOp op) {
  const auto largest = std::make_shared<std::map<int64_t, Bound>>();
  return {[&reference, op, largest, parts = reference.shapes.at(op->getResult(0)).back()](At at) {
    const int64_t matrix = at.size() == 2 ? at[0] : 0;
    if (!largest->count(matrix))
      (*largest)[matrix] = findLargestPart(reference, op, matrix);
    return parts == 1 ? largest->at(matrix)
                      : either(largest->at(matrix), Bound::exactly(kLeastScale));
  }};
}

} // namespace

Position gg::trial::exchangeDealt(Operation *op, At at) {
  Position place(at);
  if (const int64_t k = at.back() % gg::kDealtDepth; op->hasAttr(kDealtAttribute))
    place.back() += k / 4 % 4 * 16 + k / 16 * 4 + k % 4 - k;
  return place;
}

std::vector<int64_t> gg::trial::countIds(ArrayRef<int64_t> ids, At shape) {
  std::vector<int64_t> counts(countElements(shape));
  const int64_t length = llvm::divideCeilSigned(int64_t(ids.size()), shape[0]);
  for (auto [choice, id] : llvm::enumerate(ids))
    if (0 <= id && id < shape[1])
      ++counts[int64_t(choice) / length * shape[1] + id];
  return counts;
}

Bound gg::trial::findLargestPart(Reference &reference, AmaxOp op, int64_t matrix) {
  Node &input = reference[op.getInput()];
  const int64_t rows = countRows(reference.groups(op), matrix), columns = input.shape.back();
  Largest largest;
  auto earlier = skipReshapes(op.getInput()).getDefiningOp<AmaxOp>();
  const int64_t parts = earlier ? reference.shapes.at(earlier.getResult()).back() : 0;
  if (parts > 0 && !op.getWithin() && rows * columns % parts == 0) {
    const int64_t count = rows * columns / parts;
    for (const int64_t own : llvm::seq(matrix * count, (matrix + 1) * count))
      largest.add(findLargestPart(reference, earlier, own));
  } else {
    Box{{matrix, 0, 0}, {matrix + 1, rows, columns}}.forEach(
        [&](At at) { largest.add(input(at.take_back(input.shape.size()))); });
  }
  const Bound quotient = divide(largest.bound, Bound::exactly(op.getDivisor().convertToFloat()));
  return round(clamp(quotient, kLeastScale, INFINITY), APFloat::IEEEsingle());
}

Formula gg::trial::describeRows(Reference &reference, OpResult result) {
  return TypeSwitch<Operation *, Formula>(result.getOwner())
      .Case<AmaxOp, CombineOp, SumRowsOp>([&](auto op) { return describe(reference, op); })
      .Case([&](RouteOp op) { return describe(reference, op, result); })
      .Case([&](HistogramOp op) {
        const Position &shape = reference.shapes.at(result);
        return tabulate(countIds(reference.integers(op.getIds()), shape), shape);
      })
      .Case([&](QuantizeOp op) -> Formula {
        const auto quantizer = std::make_shared<Quantizer>(reference, op);
        if (result == op.getScale())
          return {[=](At at) { return quantizer->scale(at); }, true};
        return {[=](At at) { return quantizer->code(exchangeDealt(op, at)); }, true};
      })
      .Default(Formula());
}
