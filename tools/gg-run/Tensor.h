//===- Tensor.h - An operand in the host's memory ---------------*- C++ -*-===//

#ifndef GG_TOOLS_GG_RUN_TENSOR_H
#define GG_TOOLS_GG_RUN_TENSOR_H

#include "gg/Runtime/LaunchPlan.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/StringRef.h"

#include <array>
#include <random>

namespace llvm {
struct fltSemantics;
} // namespace llvm

namespace gg::run {

/// A position along G, M, N and K. A tensor ignores those that it does not have.
using Index = std::array<int64_t, 4>;
enum Axis { G, M, N, K };
inline Axis axisOf(char symbol) { return Axis(std::string_view("GMNK").find(symbol)); }

class Tensor {
public:
  /// Lays the tensor out as the plan asks. It has no memory yet.
  Tensor(const BufferPlan &plan, llvm::ArrayRef<int64_t> sizes);

  /// As a double, because it may be more than any integer holds.
  double neededBytes() const { return needed; }
  /// Every element, and the padding between rows, starts as NaN.
  void allocate();

  /// Values from -1 to 1.
  void fillRandomly(std::mt19937_64 &random);
  void fillIntegers(llvm::ArrayRef<int64_t> values);
  /// Makes NaN of the elements from `first` on along `dim`, within one batch if it has rank 3.
  void poison(int dim, int64_t first, int64_t batch = 0);

  /// Where an element is, and the step to the next along an axis, if dimensions have `symbols`.
  int64_t offset(llvm::StringRef symbols, const Index &index) const;
  int64_t stride(llvm::StringRef symbols, Axis axis) const;
  float operator[](int64_t offset) const;

  /// The largest error of rounding a value to the element type.
  double roundingError(double value) const;

  GgBuffer view();
  size_t bytes() const { return memory.size() * sizeof(Chunk); }

private:
  struct alignas(16) Chunk {
    unsigned char bytes[16];
  };

  void store(int64_t offset, uint64_t bits);
  /// Stores `bits()` in each element of `part`, a box that starts at the offset `start`.
  void fill(const GgBuffer &part, int64_t start, llvm::function_ref<uint64_t()> bits);

  GgBuffer shape{};
  int elementSize;
  int contiguousDim;
  double needed = 0;
  /// Null for integers.
  const llvm::fltSemantics *semantics;
  /// The value of each pattern of 16 bits.
  std::vector<float> halves;
  std::vector<Chunk> memory;
};

} // namespace gg::run

#endif // GG_TOOLS_GG_RUN_TENSOR_H
