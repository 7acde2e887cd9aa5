//===- Tensor.h - A buffer in the host's memory -----------------*- C++ -*-===//

#ifndef GG_LIB_REFERENCE_TENSOR_H
#define GG_LIB_REFERENCE_TENSOR_H

#include "Bound.h"
#include "gg/Runtime/LaunchPlan.h"

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/SmallVector.h"

namespace gg::trial {

/// An element's indices, or a tensor's sizes.
using Position = llvm::SmallVector<int64_t, 4>;
using At = llvm::ArrayRef<int64_t>;

int64_t countElements(At sizes);
/// An element's number in row-major order, and back.
int64_t flatten(At position, At sizes);
Position unflatten(int64_t number, At sizes);

/// The positions from `first` up to `end`.
struct Box {
  Position first, end;

  static Box whole(At sizes) { return {Position(sizes.size(), 0), Position(sizes)}; }
  /// In row-major order.
  void forEach(llvm::function_ref<void(At)> use) const;
};

class Tensor {
public:
  /// Lays the tensor out as the plan asks. It has no memory yet.
  Tensor(const BufferPlan &plan, At sizes);

  /// As a double, because it may be more than any integer holds.
  double neededBytes() const { return needed; }
  /// Every element, and the padding between rows, starts as NaN if the type has one.
  void allocate();

  /// Gives each element of the box an entry of the palette, which only the seed and its place
  /// choose.
  void fill(Box box, llvm::ArrayRef<uint64_t> palette, uint64_t seed);
  /// In row-major order.
  void fillIntegers(llvm::ArrayRef<int64_t> values);

  /// The bits of the nearest value.
  uint64_t encode(double value) const;
  uint64_t nan() const;

  int64_t offset(At position) const;
  Number operator[](At position) const;

  At sizes() const { return {shape.sizes, size_t(shape.rank)}; }
  /// Null for integers.
  const llvm::fltSemantics *type() const { return semantics; }
  int elementBits() const { return width; }

  GgBuffer view();
  size_t bytes() const { return memory.size() * sizeof(Chunk); }

private:
  struct alignas(16) Chunk {
    unsigned char bytes[16];
  };

  void store(int64_t offset, uint64_t bits);

  GgBuffer shape{};
  const llvm::fltSemantics *semantics;
  int width;
  int contiguousDim;
  double needed = 0;
  /// The value of each pattern of up to 16 bits.
  std::vector<float> decoded;
  std::vector<Chunk> memory;
};

} // namespace gg::trial

#endif // GG_LIB_REFERENCE_TENSOR_H
