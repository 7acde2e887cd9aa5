//===- Reference.cpp - What each output must hold -------------------------===//

#include "Reference.h"

#include "Product.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace gg;
using namespace gg::run;
using grouped_mm::Part;
using llvm::ArrayRef;
using llvm::SmallVector;

namespace {

/// A few seconds' worth.
constexpr double kMaxMultiplications = 1 << 29;
/// In multiplications, of one op of an epilogue.
constexpr double kStepCost = 100;
/// Columns are checked so many at a time: those of one of an epilogue's sums.
constexpr int64_t kStrip = 8;

class Checker {
public:
  Checker(const Problem &problem, ArrayRef<Tensor> tensors, ArrayRef<Tensor> before)
      : problem(problem), tensors(tensors), before(before) {}

  Comparison run() {
    if (problem.sizes[M] == 0 || problem.sizes[N] == 0)
      return comparison;
    for (int64_t group = 0; group < problem.sizes[G]; ++group) {
      auto [first, end] = problem.box(group);
      Product product(problem, tensors, group);
      checkBox(first, end, first[problem.ragged] < end[problem.ragged] ? &product : nullptr);
      if (problem.batched)
        checkBox({group, end[M], 0, 0}, problem.sizes, nullptr);
    }
    if (!problem.batched && problem.ragged != K)
      checkBox(problem.box(problem.sizes[G]).first, problem.sizes, nullptr);
    for (size_t output = 0; output < problem.outputs.size(); ++output)
      if (problem.outputs[output].rows)
        checkOtherRows(output);
    return comparison;
  }

private:
  /// An element of an output, and the yielded value that it holds or sums up.
  struct Cell {
    size_t output, value;
    std::array<int64_t, 3> position;
    /// Those of the strip that it comes from.
    int64_t firstColumn, columns;
  };

  /// Without a product, the box holds zeros.
  void checkBox(const Index &first, const Index &end, Product *product) {
    const int64_t last = std::min(end[N], problem.width());
    for (int64_t row = first[M]; row < end[M]; ++row)
      for (int64_t column = first[N]; column < last; column += kStrip)
        checkStrip({first[G], row, column, 0}, std::min(kStrip, last - column), product);
  }

  /// The columns of a tensor that belong to one of the epilogue's.
  SmallVector<int64_t, 2> columnsOf(const Attachment &tensor, int64_t column) const {
    if (tensor.part == Part::Concatenated)
      return {column, problem.width() + column};
    if (tensor.part == Part::Interleaved)
      return {2 * column, 2 * column + 1};
    return {column};
  }

  SmallVector<Cell, 32> cellsOf(const Index &at, int64_t columns) const {
    SmallVector<Cell, 32> cells;
    size_t value = 0;
    for (auto [number, output] : llvm::enumerate(problem.outputs)) {
      const size_t firstValue = std::exchange(value, value + (output.paired() ? 2 : 1));
      const int64_t row = output.rows ? int64_t(tensors[*output.rows][at[M]]) : at[M];
      if (output.rows && (row < 0 || row >= tensors[output.place].sizes()[0]))
        continue;
      if (output.part == Part::Sums) {
        cells.push_back({number, firstValue, {at[G], row, at[N] / kStrip}, 0, columns});
        continue;
      }
      for (int64_t step = 0; step < columns; ++step)
        for (auto [half, column] : llvm::enumerate(columnsOf(output, at[N] + step)))
          cells.push_back({number, firstValue + half, {at[G], row, column}, step, 1});
    }
    return cells;
  }

  SmallVector<Interval> evaluate(Product &product, const Index &at, int64_t step) const {
    SmallVector<Interval> arguments;
    for (const int64_t column : columnsOf(problem.product, at[N] + step)) {
      Interval &value = arguments.emplace_back(product.at(at[M], column));
      if (problem.productType)
        value = {value.low - roundingError(double(value.low), *problem.productType),
                 value.high + roundingError(double(value.high), *problem.productType)};
    }
    for (const Attachment &input : problem.inputs) {
      const Tensor &tensor = tensors[input.place];
      for (const int64_t column : columnsOf(input, at[N] + step)) {
        const int64_t offset = input.part == Part::Row      ? tensor.offset({at[G], at[M]})
                               : input.part == Part::Column ? tensor.offset({at[G], column})
                                                            : tensor.offset({at[G], at[M], column});
        arguments.push_back(Interval::around(tensor[offset], 0));
      }
    }
    return problem.epilogue.run(arguments);
  }

  const Tensor &tensorOf(const Cell &cell) const {
    return tensors[problem.outputs[cell.output].place];
  }
  double found(const Cell &cell) const {
    return tensorOf(cell)[tensorOf(cell).offset(cell.position)];
  }
  double held(const Cell &cell) const {
    return before[cell.output][tensorOf(cell).offset(cell.position)];
  }

  void checkStrip(const Index &at, int64_t columns, Product *product) {
    const SmallVector<Cell, 32> cells = cellsOf(at, columns);
    comparison.elements += int64_t(cells.size());
    if (!product) {
      for (const Cell &cell : cells)
        record(cell, problem.accumulates ? held(cell) : 0, 0);
      return;
    }
    if (!sample(random)) {
      const int64_t suspects =
          llvm::count_if(cells, [&](const Cell &cell) { return !std::isfinite(found(cell)); });
      if (suspects == 0 || comparison.wrong > 0) {
        comparison.wrong += suspects;
        return;
      }
    }
    std::array<SmallVector<Interval>, kStrip> yielded;
    for (int64_t step = 0; step < columns; ++step)
      yielded[step] = evaluate(*product, at, step);
    for (const Cell &cell : cells) {
      Interval sum = Interval::around(problem.accumulates ? held(cell) : 0, 0);
      for (int64_t step = 0; step < cell.columns; ++step) {
        const Interval &term = yielded[cell.firstColumn + step][cell.value];
        sum = {sum.low + term.low, sum.high + term.high};
        if (std::isfinite(sum.low))
          sum = {sum.low - std::abs(sum.low) * 0x1p-23, sum.high + std::abs(sum.high) * 0x1p-23};
        if (cell.columns > 1 && std::isfinite(term.low))
          sum = {sum.low - std::abs(term.low) * 0x1p-21, sum.high + std::abs(term.low) * 0x1p-21};
      }
      check(cell, sum);
    }
  }

  void check(const Cell &cell, const Interval &expected) {
    if (expected.unbounded())
      return;
    const auto middle = double((expected.low + expected.high) / 2);
    const llvm::fltSemantics &type = tensorOf(cell).type();
    // A GPU may flush what is too small to be a normal f32.
    double tolerance = double(expected.high - middle) + std::numeric_limits<float>::min();
    tolerance += roundingError(std::abs(middle) + tolerance, type);
    const bool overflows =
        std::isinf(found(cell)) && found(cell) * middle > 0 &&
        std::abs(middle) + tolerance > llvm::APFloat::getLargest(type).convertToDouble();
    record(cell, overflows ? found(cell) : middle, tolerance);
  }

  /// The rows that a scatter does not name keep what they held.
  void checkOtherRows(size_t output) {
    const Tensor &picks = tensors[*problem.outputs[output].rows];
    const ArrayRef<int64_t> sizes = before[output].sizes();
    std::vector<bool> named(sizes[0]);
    for (int64_t row = 0; row < problem.sizes[M]; ++row)
      if (0 <= picks[row] && picks[row] < double(sizes[0]))
        named[size_t(picks[row])] = true;
    for (int64_t row = 0; row < sizes[0]; ++row) {
      for (int64_t column = 0; !named[row] && column < sizes[1]; ++column) {
        const Cell cell = {output, 0, {0, row, column}, 0, 0};
        ++comparison.elements;
        record(cell, held(cell), 0);
      }
    }
  }

  void record(const Cell &cell, double expected, double tolerance) {
    ++comparison.compared;
    const double value = found(cell);
    if (value == expected || (std::isnan(value) && std::isnan(expected)))
      return;
    const double error = std::isnan(value - expected) ? INFINITY : std::abs(value - expected);
    comparison.largestError = std::max(comparison.largestError, error);
    comparison.largestShare = std::max(comparison.largestShare, error / tolerance);
    if (error <= tolerance || comparison.wrong++ > 0)
      return;
    const ArrayRef<int64_t> position =
        ArrayRef(cell.position).take_back(tensorOf(cell).sizes().size());
    if (problem.outputs.size() > 1)
      comparison.firstWrong = llvm::formatv("result {0} at ", cell.output);
    comparison.firstWrong +=
        llvm::formatv("[{0}] is {1:e}, not {2:e}", llvm::iterator_range(position), value, expected);
  }

  double work() const {
    const auto rows = double(problem.batched       ? problem.realRows()
                             : problem.ragged == K ? problem.sizes[G] * problem.sizes[M]
                                                   : problem.sizes[M]);
    return problem.multiplications() +
           rows * double(problem.width()) * double(problem.epilogue.size()) * kStepCost;
  }

  const Problem &problem;
  const ArrayRef<Tensor> tensors, before;
  std::bernoulli_distribution sample{kMaxMultiplications / std::max(work(), kMaxMultiplications)};
  std::minstd_rand random;
  Comparison comparison;
};

} // namespace

Comparison run::compare(const Problem &problem, ArrayRef<Tensor> tensors, ArrayRef<Tensor> before) {
  return Checker(problem, tensors, before).run();
}
