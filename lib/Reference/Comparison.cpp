//===- Comparison.cpp - A program's results against the reference ---------===//

#include "Comparison.h"

#include "llvm/Support/FormatVariadic.h"

#include <numeric>

using namespace gg::trial;

namespace {

/// A sample is made of strips of so many neighbours.
constexpr int64_t kStrip = 8;

class Checker {
public:
  Checker(Reference &reference, mlir::Value result, const Tensor &found, std::string name,
          Comparison &comparison)
      : reference(reference), result(result), node(reference[result]), found(found),
        name(std::move(name)), comparison(comparison), elements(countElements(node.shape)),
        checked(llvm::divideCeil(elements, kStrip)) {}

  void run(double work) {
    comparison.elements += elements;
    sample(reference.work + work);
    int64_t number = 0;
    Box::whole(node.shape).forEach([&](At at) {
      if (checked[number++ / kStrip])
        return;
      const bool finite = std::isfinite(found[at]);
      if (node.isFixed(at) || (!finite && comparison.wrong == 0))
        check(at);
      else
        comparison.wrong += !finite;
    });
    if (auto amax = result.getDefiningOp<gg::grouped_mm::AmaxOp>())
      checkLargestParts(amax);
    if (comparison.firstWrong.empty())
      comparison.firstWrong = firstWrong;
  }

private:
  /// Visits the strips in a scattered order, until the work reaches `limit`. The first of a row may
  /// cost a row of each tensor before it, so as much again is spent on the strips that follow.
  void sample(double limit) {
    const auto strips = int64_t(checked.size());
    auto stride = int64_t(double(strips) * (std::sqrt(5) - 1) / 2);
    while (strips > 0 && std::gcd(stride, strips) != 1)
      ++stride;
    for (int64_t turn = 0, first = 0; turn < strips && reference.work < limit; ++turn) {
      const double start = reference.work;
      double end = INFINITY;
      for (int64_t strip = first; strip < strips && !checked[strip] && reference.work < end;
           ++strip) {
        checked[strip] = true;
        for (const int64_t number :
             llvm::seq(strip * kStrip, std::min((strip + 1) * kStrip, elements)))
          check(unflatten(number, node.shape));
        end = std::min(end, 2 * reference.work - start);
      }
      first = (first + stride) % strips;
    }
  }

  void check(At at) {
    reference.work += Reference::kStepCost / 4;
    const Bound expected = node(at);
    if (expected.unbounded())
      return;
    ++comparison.compared;
    // A GPU may flush what is too small to be a normal f32.
    record(at, found[at], expected, node.isFixed(at) ? 0 : std::numeric_limits<float>::min());
  }

  /// Each part is known only to lie below the largest, and one of them must reach it.
  void checkLargestParts(gg::grouped_mm::AmaxOp op) {
    const int64_t parts = node.shape.back();
    for (int64_t matrix = 0; parts > 1 && matrix < elements / parts; ++matrix) {
      Position largest = unflatten(matrix * parts, node.shape);
      for (Position at = largest; at.back() < parts; ++at.back())
        largest = found[at] > found[largest] ? at : largest;
      record(largest, found[largest], findLargestPart(reference, op, matrix), 0);
    }
  }

  void record(At at, Number value, const Bound &expected, Number slack) {
    if (value == expected.centre || (std::isnan(value) && std::isnan(expected.centre)))
      return;
    const Number distance = value - expected.centre;
    const Number room =
        distance < 0 ? expected.centre - expected.low : expected.high - expected.centre;
    const double error = std::isnan(distance) ? INFINITY : double(std::abs(distance));
    const double share =
        std::isinf(error) ? INFINITY : double(error > slack ? (error - slack) / room : 0);
    comparison.largestError = std::max(comparison.largestError, error);
    comparison.largestShare = std::max(comparison.largestShare, share);
    if (expected.low - slack <= value && value <= expected.high + slack)
      return;
    ++comparison.wrong;
    if (const int64_t number = flatten(at, node.shape); number < firstNumber) {
      firstNumber = number;
      firstWrong = llvm::formatv("{0}[{1}] is {2:e}, not {3:e}", name, llvm::iterator_range(at),
                                 double(value), double(expected.centre));
    }
  }

  Reference &reference;
  const mlir::Value result;
  Node &node;
  const Tensor &found;
  const std::string name;
  Comparison &comparison;
  const int64_t elements;
  /// For each strip.
  std::vector<bool> checked;
  int64_t firstNumber = INT64_MAX;
  std::string firstWrong;
};

} // namespace

Comparison gg::trial::compare(Reference &reference, mlir::ValueRange results,
                              llvm::ArrayRef<const Tensor *> found, double mostWork) {
  for (auto [result, tensor] : llvm::zip(results, found))
    reference.found[result] = tensor;
  Comparison comparison;
  for (auto [index, result] : llvm::enumerate(results)) {
    const std::string name = results.size() > 1 ? "result " + std::to_string(index) + " at " : "";
    // Each result gets its share of what is left, and some even if one before took it all.
    const double left = std::max(mostWork - reference.work, mostWork / 4);
    Checker(reference, result, *found[index], name, comparison)
        .run(left / double(results.size() - index));
  }
  return comparison;
}
