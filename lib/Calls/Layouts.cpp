//===- Layouts.cpp - How a kernel sees a caller's tensor ------------------===//
//
// Frameworks leave any number in the stride of a dimension of 1, and the runtime replaces it.
//
//===----------------------------------------------------------------------===//

#include "Layouts.h"

#include "llvm/Support/MathExtras.h"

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

Tensor Tensor::of(const GgTensor &given, int index) {
  if (given.type == GG_ABSENT)
    return {};
  return {index, GgType(given.type), Shape(given.sizes, given.sizes + given.rank),
          Shape(given.strides, given.strides + given.rank),
          reinterpret_cast<uintptr_t>(given.data)};
}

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

int64_t Tensor::size() const {
  uint64_t count = 1;
  for (const int64_t length : shape)
    count = llvm::SaturatingMultiply(count, uint64_t(length));
  return int64_t(std::min<uint64_t>(count, INT64_MAX));
}

Tensor Tensor::packedAs(const Shape &sizes) const {
  Tensor other = {index, type, sizes, Shape(sizes.size(), 1), address};
  for (int dim = other.rank() - 1; dim > 0; --dim)
    other.strides[dim - 1] = other.strides[dim] * std::max<int64_t>(sizes[dim], 1);
  return other;
}

std::optional<Tensor> Tensor::viewedAs(const Shape &sizes) const {
  auto squeeze = [](const Tensor &tensor) {
    llvm::SmallVector<std::pair<int64_t, int64_t>, GG_MAX_RANK> dims;
    for (auto [length, stride] : llvm::zip(tensor.shape, tensor.strides))
      if (length != 1)
        dims.emplace_back(length, stride);
    return dims;
  };
  Tensor view = packedAs(sizes);
  const auto own = squeeze(*this);
  if (isEmpty() || own == squeeze(packedAs(shape)))
    return view;
  if (!llvm::equal(llvm::make_first_range(own), llvm::make_first_range(squeeze(view))))
    return std::nullopt;
  for (int dim = 0, next = 0; dim < view.rank(); ++dim)
    if (sizes[dim] != 1)
      view.strides[dim] = own[next++].second;
  return view;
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

Layout Matrices::asOperand(bool anyOrder) const {
  const std::optional<Layout> layout = inPlace();
  if (layout && layout->align == kAligned)
    return *layout;
  return !layout || (anyOrder && ragged) ? copy() : Layout::ofCopy(layout->columnMajor);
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
