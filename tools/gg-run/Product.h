//===- Product.h - One group's matrix product, in plain loops ---*- C++ -*-===//

#ifndef GG_TOOLS_GG_RUN_PRODUCT_H
#define GG_TOOLS_GG_RUN_PRODUCT_H

#include "Problem.h"

namespace gg::run {

class Product {
public:
  Product(const Problem &problem, llvm::ArrayRef<Tensor> tensors, int64_t group);

  /// With alpha and bias, and as wide as the roundings that a kernel may make.
  Interval at(int64_t row, int64_t column);

private:
  double element(const Operand &operand, Index index) const;
  /// A row of lhs or a column of rhs, which is decoded at its first use.
  const std::vector<float> &line(int side, const Index &index);
  /// What quantized operands add to the error of a sum.
  double narrowError(llvm::ArrayRef<float> a, llvm::ArrayRef<float> b) const;

  const Problem &problem;
  const llvm::ArrayRef<Tensor> tensors;
  Index first, end;
  std::array<std::vector<std::vector<float>>, 2> lines;
};

} // namespace gg::run

#endif // GG_TOOLS_GG_RUN_PRODUCT_H
