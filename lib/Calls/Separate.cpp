//===- Separate.cpp - Matrices with an allocation each --------------------===//
//
// A run sees only their table, which may lie on a GPU. So they are checked before it is made.
//
//===----------------------------------------------------------------------===//

#include "Errors.h"
#include "gg/Calls/Calls.h"

#include <numeric>

using namespace gg;
using namespace gg::calls;
using llvm::ArrayRef;

namespace {

uintptr_t addressOf(const GgTensor &tensor) { return reinterpret_cast<uintptr_t>(tensor.data); }

bool haveEqualStrides(const GgTensor &one, const GgTensor &other) {
  return std::equal(one.strides, one.strides + 2, other.strides);
}

/// Whether the lines of a matrix lie between those of an earlier one.
bool interleaves(const GgTensor &earlier, const GgTensor &later) {
  const auto [fine, coarse] = std::minmax(
      {std::pair(later.strides[0], later.sizes[0]), std::pair(later.strides[1], later.sizes[1])});
  const int64_t width = (fine.second - 1) * fine.first + 1, bytes = bytesOf(GgType(later.type));
  const auto distance = int64_t(addressOf(later) - addressOf(earlier));
  const int64_t shift = distance / bytes % std::max<int64_t>(coarse.first, 1);
  return distance % bytes == 0 && haveEqualStrides(earlier, later) && shift >= width &&
         shift <= coarse.first - width;
}

} // namespace

bool gg::mayOverlap(const GgTensor &one, const GgTensor &other) {
  return one.type != GG_ABSENT && other.type != GG_ABSENT &&
         addressOf(other) < addressOf(one) + spanOf(one) &&
         addressOf(one) < addressOf(other) + spanOf(other);
}

Result<Stack> gg::stackMatrices(const std::string &name, ArrayRef<GgTensor> matrices) {
  auto nameOf = [&](const GgTensor &matrix) {
    return name + "[" + std::to_string(&matrix - matrices.data()) + "]";
  };
  auto show = [](const GgTensor &matrix) {
    return describe(GgType(matrix.type), Tensor::of(matrix).shape);
  };
  const GgTensor &first = matrices.front();
  uintptr_t alignment = kAligned;
  bool equalStrides = true;
  std::vector<const GgTensor *> sorted;
  for (const GgTensor &matrix : matrices) {
    if (matrix.type == GG_ABSENT || matrix.rank != 2)
      return invalidArgument(nameOf(matrix) + " must be a dense matrix, not " + show(matrix));
    if (matrix.type != first.type || !std::equal(first.sizes, first.sizes + 2, matrix.sizes))
      return invalidArgument(nameOf(matrix) + " is " + show(matrix) + ", but " + nameOf(first) +
                             " is " + show(first));
    if (&matrix == &first || !haveEqualStrides(first, matrix))
      GG_TRY(checkNoRepeats(nameOf(matrix), Tensor::of(matrix)));
    equalStrides &= haveEqualStrides(first, matrix);
    alignment = std::gcd(alignment, addressOf(matrix));
    sorted.push_back(&matrix);
  }

  llvm::sort(sorted, [](auto *a, auto *b) {
    return std::pair(addressOf(*a), a) < std::pair(addressOf(*b), b);
  });
  std::vector<const GgTensor *> reaching;
  for (const GgTensor *matrix : sorted) {
    llvm::erase_if(reaching, [&](const GgTensor *other) { return !mayOverlap(*other, *matrix); });
    for (const GgTensor *other : reaching)
      if (!interleaves(*other, *matrix))
        return invalidArgument(nameOf(*other) + " and " + nameOf(*matrix) + " overlap in memory");
    reaching.push_back(matrix);
  }
  // NOLINTNEXTLINE(performance-no-int-to-ptr): nothing follows it.
  return Stack{{reinterpret_cast<void *>(alignment),
                first.type,
                3,
                {int64_t(matrices.size()), first.sizes[0], first.sizes[1]},
                {0, first.strides[0], first.strides[1]}},
               equalStrides};
}
