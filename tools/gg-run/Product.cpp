//===- Product.cpp - One group's matrix product, in plain loops -----------===//

#include "Product.h"

#include <cmath>

using namespace gg::run;
using llvm::ArrayRef;

Product::Product(const Problem &problem, ArrayRef<Tensor> tensors, int64_t group)
    : problem(problem), tensors(tensors) {
  std::tie(first, end) = problem.box(group);
  lines[0].resize(end[M] - first[M]);
  lines[1].resize(end[N] - first[N]);
}

double Product::element(const Operand &operand, Index index) const {
  const Tensor &stored = tensors[operand.stored];
  if (operand.rows) {
    int64_t &row = index[problem.ragged];
    row = int64_t(tensors[*operand.rows][row]);
    if (row < 0 || row >= stored.sizes()[operand.axis(0) == problem.ragged ? 0 : 1])
      return 0;
  }
  const double value = stored[stored.offset(operand.symbols, index)];
  if (!operand.scale)
    return value;
  const Tensor &scales = tensors[*operand.scale];
  return value * scales[operand.scaleOffset(scales, index)];
}

const std::vector<float> &Product::line(int side, const Index &index) {
  const Axis axis = side == 0 ? M : N;
  std::vector<float> &values = lines[side][index[axis] - first[axis]];
  if (values.empty())
    for (Index at = index; at[K] < end[K]; ++at[K])
      values.push_back(float(element(problem.operands[side], at)));
  return values;
}

// These errors have random signs, so they add up in squares. Their worst case would hide a wrong
// scale in a long sum.
double Product::narrowError(ArrayRef<float> a, ArrayRef<float> b) const {
  double error = 0;
  for (const Operand &operand : problem.operands) {
    // The product of a code and a scale of 8 bits is exact.
    if (operand.scale && tensors[*operand.scale].elementBits() > 8) {
      const double share = roundingError(1, *operand.precision),
                   least = roundingError(0, *operand.precision);
      double squares = 0;
      for (size_t k = 0; k < a.size(); ++k)
        squares += std::pow(std::max(std::abs(a[k]) * share, least) * b[k], 2);
      error += 6 * std::sqrt(squares);
    }
    std::swap(a, b);
  }
  if (!problem.operands[0].scale || !problem.operands[1].scale)
    return error;
  // Instructions on narrow values may keep only 14 bits within 128 terms.
  double squares = 0;
  for (size_t k = 0; k < a.size(); ++k)
    squares += std::pow(double(a[k]) * b[k], 2);
  return error + std::ldexp(std::sqrt(squares), -7);
}

Interval Product::at(int64_t row, int64_t column) {
  const int64_t group = first[G];
  const Index index = {group, row, column, first[K]};
  const std::vector<float> &a = line(0, index), &b = line(1, index);
  double sum = 0, magnitude = 0;
  for (size_t k = 0; k < a.size(); ++k) {
    const double term = double(a[k]) * b[k];
    sum += term;
    magnitude += std::abs(term);
  }
  const double error = std::ldexp(magnitude * (1 + std::sqrt(a.size())), -22) + narrowError(a, b);

  double scale = 1, shift = 0;
  for (const auto place : {problem.alpha, problem.operands[0].factor, problem.operands[1].factor})
    if (place)
      scale *= tensors[*place][tensors[*place].sizes()[0] == 1 ? 0 : group];
  if (problem.bias) {
    const Tensor &bias = tensors[*problem.bias];
    shift = bias[bias.offset({group, problem.ragged == N ? row : column})];
  }
  return Interval::around(scale * sum + shift,
                          std::abs(scale) * error + std::ldexp(std::abs(shift), -22));
}
