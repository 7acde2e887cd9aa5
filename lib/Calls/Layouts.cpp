//===- Layouts.cpp - How a kernel sees a caller's tensor ------------------===//
//
// Frameworks leave any number in the stride of a dimension of 1, and the runtime replaces it.
//
//===----------------------------------------------------------------------===//

#include "Layouts.h"

#include <numeric>

using namespace gg;
using namespace gg::calls;

namespace {

/// The most, up to 16, that the address and all strides but the last are multiples of.
int findAlignment(const Tensor &rows) {
  int64_t align = std::gcd<int64_t>(kAligned, rows.address % kAligned);
  for (int dim = 0; dim + 1 < rows.rank(); ++dim)
    if (rows.shape[dim] > 1)
      align = std::gcd(align, rows.strides[dim] % kAligned * rows.itemBytes());
  return int(align);
}

/// Kernels differ only in whether they can use whole vectors.
int roundAlignment(const Tensor &rows) {
  return findAlignment(rows) == kAligned ? kAligned : int(rows.itemBytes());
}

/// Whether its rows are contiguous, and do not overlap.
bool hasRows(const Tensor &tensor, bool anyStrideOfOne) {
  const auto [rows, columns] = std::pair(tensor.shape.end()[-2], tensor.shape.back());
  return (tensor.strides.back() == 1 || (anyStrideOfOne && columns <= 1)) &&
         (tensor.strides.end()[-2] >= columns || rows <= 1);
}

} // namespace

Tensor Tensor::transposed(bool swap) const {
  Tensor other = *this;
  if (swap) {
    std::swap(other.shape.end()[-2], other.shape.back());
    std::swap(other.strides.end()[-2], other.strides.back());
  }
  return other;
}

Tensor Tensor::unsqueezed(int dim) const {
  Tensor other = *this;
  other.strides.insert(other.strides.begin() + dim, dim == rank() ? 1 : strides[dim] * shape[dim]);
  other.shape.insert(other.shape.begin() + dim, 1);
  return other;
}

std::optional<Layout> Matrices::inPlace() const {
  if (!tensor.isOnElements())
    return std::nullopt;
  // Nothing is read, so the layout only chooses among kernels.
  if (tensor.isEmpty())
    return Layout{copy().columnMajor, kAligned};
  std::optional<Layout> best;
  for (const int dim : {-1, -2}) {
    const Tensor rows = tensor.transposed(dim == -2);
    if ((paired && paired != dim) || !hasRows(rows, false))
      continue;
    const Layout found = {dim == -2, roundAlignment(rows)};
    // Of two that are aligned alike, that is better whose lines do not run across groups.
    if (!best || found.align > best->align || (found.align == best->align && ragged == -1))
      best = found;
  }
  return best;
}

Layout Matrices::copy() const {
  return Layout::ofCopy(paired   ? paired == -2
                        : ragged ? ragged == -1
                                 : tensor.strides.end()[-2] < tensor.strides.back());
}

Layout Matrices::asOperand() const {
  const std::optional<Layout> layout = inPlace();
  return !layout                     ? copy()
         : layout->align == kAligned ? *layout
                                     : Layout::ofCopy(layout->columnMajor);
}

Layout calls::chooseForScales(const Tensor &scales, std::array<bool, 2> dynamic, bool columnMajor) {
  // A dimension of one is contiguous too, but nothing can be loaded along it. One row lies in both
  // orders; its strides still tell which one more rows would have.
  auto drawbacks = [&](bool order) {
    const Tensor rows = scales.transposed(order);
    return std::tuple(!hasRows(rows, true), rows.shape.back() == 1 && !dynamic[!order],
                      rows.strides.back() != 1 || rows.strides.end()[-2] < rows.shape.back());
  };
  const bool order = drawbacks(!columnMajor) < drawbacks(columnMajor) ? !columnMajor : columnMajor;
  if (!scales.isOnElements() || std::get<0>(drawbacks(order)))
    return Layout::ofCopy(columnMajor);
  // Where the contiguous size changes, so do the strides, and that must not change the kernel.
  const Tensor rows = scales.transposed(order);
  const int64_t packed = std::gcd<int64_t>(kAligned, rows.shape.back() * rows.itemBytes());
  const int64_t align = dynamic[!order]            ? rows.itemBytes()
                        : rows.shape.end()[-2] > 1 ? findAlignment(rows)
                                                   : std::gcd<int64_t>(findAlignment(rows), packed);
  return {order, int(align)};
}

Layout calls::chooseForRows(const Tensor &tensor, bool matrix) {
  const bool copied =
      !tensor.isEmpty() &&
      (!tensor.isOnElements() || (tensor.shape.back() > 1 && tensor.strides.back() != 1));
  if (!matrix || copied)
    return {false, matrix ? kAligned : 0, copied};
  // One row must get the kernel that several would.
  const bool ragged =
      tensor.shape.end()[-2] <= 1 && tensor.shape.back() * tensor.itemBytes() % kAligned;
  return {false, ragged ? int(tensor.itemBytes()) : roundAlignment(tensor)};
}
