//===- Reference.cpp - The product, in plain loops ------------------------===//

#include "Reference.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace gg;
using namespace gg::run;

namespace {

/// A few seconds' worth.
constexpr double kMaxMultiplications = 1 << 29;

/// An operand, addressed by axes. It is false if the op does not have it.
struct View {
  const Tensor *tensor = nullptr;
  llvm::StringRef symbols;

  explicit operator bool() const { return tensor != nullptr; }
  double operator[](const Index &index) const { return (*tensor)[tensor->offset(symbols, index)]; }
};

/// A value, and how far sums in f32 may stray from it.
struct Expected {
  double value = 0;
  double slack = 0;
};

class Checker {
public:
  Checker(const Problem &problem, llvm::ArrayRef<Tensor> tensors, const Tensor &before)
      : problem(problem), tensors(tensors), before{&before, result.symbols} {}

  Comparison run() {
    const bool stacked = result.symbols.size() == 3;
    if (problem.sizes[M] == 0 || problem.sizes[N] == 0)
      return comparison;
    Index index{};
    for (int64_t batch = 0; batch < (stacked ? problem.sizes[G] : 1); ++batch) {
      for (index[M] = 0; index[M] < problem.sizes[M]; ++index[M]) {
        for (index[N] = 0; index[N] < problem.sizes[N]; ++index[N]) {
          index[G] = stacked ? batch
                             : llvm::upper_bound(problem.ends, index[problem.ragged]) -
                                   problem.ends.begin();
          check(index);
        }
      }
    }
    return comparison;
  }

private:
  View view(const char *name) const {
    const auto found = problem.operands.find(name);
    if (found == problem.operands.end())
      return {};
    return {&tensors[found->second.buffer], found->second.symbols};
  }

  bool belongsToGroup(const Index &index) const {
    if (index[G] == problem.sizes[G])
      return false;
    return (problem.ragged == K ? problem.begin(index[G]) : index[problem.ragged]) <
           problem.ends[index[G]];
  }

  Expected product(Index index) const {
    const bool raggedSum = problem.ragged == K;
    index[K] = raggedSum ? problem.begin(index[G]) : 0;
    const int64_t terms = (raggedSum ? problem.ends[index[G]] : problem.sizes[K]) - index[K];
    const int64_t a = lhs.tensor->offset(lhs.symbols, index),
                  aStep = lhs.tensor->stride(lhs.symbols, K);
    const int64_t b = rhs.tensor->offset(rhs.symbols, index),
                  bStep = rhs.tensor->stride(rhs.symbols, K);
    double sum = 0, magnitude = 0;
    for (int64_t k = 0; k < terms; ++k) {
      const double term = double((*lhs.tensor)[a + k * aStep]) * (*rhs.tensor)[b + k * bStep];
      sum += term;
      magnitude += std::abs(term);
    }
    const double scale = alpha ? alpha[index] : 1, shift = bias ? bias[index] : 0;
    return {
        scale * sum + shift,
        std::ldexp(std::abs(scale) * magnitude * (1 + std::sqrt(terms)) + std::abs(shift), -22)};
  }

  void check(const Index &index) {
    ++comparison.elements;
    const double found = result[index];
    Expected expected;
    const bool computed = belongsToGroup(index);
    if (computed && !std::isfinite(found) && comparison.wrong > 0) {
      ++comparison.wrong;
      return;
    }
    if (computed && std::isfinite(found) && !sample(random))
      return;
    if (computed)
      expected = product(index);
    if (problem.accumulates)
      expected.value += before[index];
    double tolerance = 0;
    if (computed) {
      tolerance = expected.slack + std::ldexp(std::abs(expected.value), -23);
      tolerance += result.tensor->roundingError(std::abs(expected.value) + tolerance);
    }

    ++comparison.compared;
    const double error = std::isnan(found) ? INFINITY : std::abs(found - expected.value);
    comparison.largestError = std::max(comparison.largestError, error);
    if (error > 0)
      comparison.largestShare = std::max(comparison.largestShare, error / tolerance);
    if (error <= tolerance || comparison.wrong++ > 0)
      return;
    llvm::SmallVector<int64_t> place;
    for (const char symbol : result.symbols)
      place.push_back(index[axisOf(symbol)]);
    comparison.firstWrong = llvm::formatv("[{0}] is {1:e}, not {2:e}", llvm::iterator_range(place),
                                          found, expected.value);
  }

  const Problem &problem;
  const llvm::ArrayRef<Tensor> tensors;
  const View lhs = view("lhs"), rhs = view("rhs"), alpha = view("alpha"), bias = view("bias"),
             result = view("result"), before;
  std::bernoulli_distribution sample{kMaxMultiplications /
                                     std::max(problem.multiplications(), kMaxMultiplications)};
  std::minstd_rand random;
  Comparison comparison;
};

} // namespace

Comparison run::compare(const Problem &problem, llvm::ArrayRef<Tensor> tensors,
                        const Tensor &before) {
  return Checker(problem, tensors, before).run();
}
