//===- Layouts.h - How a kernel sees a caller's tensor ----------*- C++ -*-===//

#ifndef GG_LIB_CALLS_LAYOUTS_H
#define GG_LIB_CALLS_LAYOUTS_H

#include "gg/Runtime/Operation.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVector.h"

namespace gg::calls {

using Shape = llvm::SmallVector<int64_t, GG_MAX_RANK>;

/// What the fastest kernels need of addresses and strides, in bytes.
constexpr int kAligned = 16;

/// A view of one of a sequence's tensors. FP4 is counted in pairs.
struct Tensor {
  int index = -1;
  GgType type = GG_ABSENT;
  Shape shape, strides;
  /// Only its remainder by 16 matters.
  uintptr_t address = 0;

  static Tensor of(const GgTensor &given, int index = -1);

  explicit operator bool() const { return type != GG_ABSENT; }
  int rank() const { return int(shape.size()); }
  int64_t itemBytes() const { return bytesOf(type); }
  bool isEmpty() const { return llvm::is_contained(shape, 0); }
  int64_t size() const;
  bool isOnElements() const { return address % itemBytes() == 0; }
  /// With the last two dimensions swapped.
  Tensor transposed(bool swap = true) const;
  /// With a dimension of 1 before `dim`.
  Tensor unsqueezed(int dim) const;
  /// Its memory as a row-major tensor with no gaps.
  Tensor packedAs(const Shape &sizes) const;
  /// Where it has no gaps, or only dimensions of 1 change.
  std::optional<Tensor> viewedAs(const Shape &sizes) const;
};

struct Layout {
  bool columnMajor = false;
  /// What the address and the other strides are multiples of, in bytes. With 0 the IR states no
  /// layout.
  int align = 0;
  /// Only a copy, with lines that start on 16 bytes, has it.
  bool copied = false;

  static Layout ofCopy(bool columnMajor) { return {columnMajor, kAligned, true}; }
};

/// One matrix or a stack of them, before a layout is chosen. Dimensions count from the end: -1 or
/// -2, and 0 for neither.
struct Matrices {
  const Tensor &tensor;
  /// The one that offsets divide.
  int ragged = 0;
  /// The one along which a byte holds two elements. It has to be the contiguous one.
  int paired = 0;

  /// The layout that describes them where they lie, if any does.
  std::optional<Layout> inPlace() const;
  /// That of a copy that the fastest kernels can take.
  Layout copy() const;
  /// A misaligned operand is copied: that costs less than a kernel of narrow loads. The copy keeps
  /// the order, so that a stride that changes with the rows cannot change a row's bits, unless the
  /// kernels are known to sum alike in `anyOrder`.
  Layout asOperand(bool anyOrder) const;
  /// Narrow stores cost little, so a result is written in place wherever that is possible.
  Layout asResult() const { return inPlace().value_or(copy()); }
};

/// Scales are taken in either order and at any alignment. `dynamic` tells which of the last two
/// sizes change from call to call. `columnMajor` is the order of a copy, and the one preferred.
Layout chooseForScales(const Tensor &scales, std::array<bool, 2> dynamic, bool columnMajor);
/// For a kernel that needs contiguous rows. Only a `matrix` states its alignment.
Layout chooseForRows(const Tensor &tensor, bool matrix);

} // namespace gg::calls

#endif // GG_LIB_CALLS_LAYOUTS_H
