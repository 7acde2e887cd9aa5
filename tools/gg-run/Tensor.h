//===- Tensor.h - An operand in the host's memory ---------------*- C++ -*-===//

#ifndef GG_TOOLS_GG_RUN_TENSOR_H
#define GG_TOOLS_GG_RUN_TENSOR_H

#include "gg/Runtime/LaunchPlan.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/StringRef.h"

#include <array>
#include <optional>
#include <random>

namespace llvm {
struct fltSemantics;
} // namespace llvm

namespace gg::run {

/// A position along G, M, N and K. A tensor ignores those that it does not have.
using Index = std::array<int64_t, 4>;
enum Axis { G, M, N, K };
inline Axis axisOf(char symbol) { return Axis(std::string_view("GMNK").find(symbol)); }

/// The largest error of rounding a value to a type.
double roundingError(double value, const llvm::fltSemantics &type);

class Tensor {
public:
  /// Lays the tensor out as the plan asks. It has no memory yet.
  Tensor(const BufferPlan &plan, llvm::ArrayRef<int64_t> sizes);

  /// As a double, because it may be more than any integer holds.
  double neededBytes() const { return needed; }
  /// Every element, and the padding between rows, starts as NaN if the type has one.
  void allocate();

  /// Values from -1 to 1; of FP8 and FP4, every code but NaN.
  void fillRandomly(std::mt19937_64 &random);
  void fillIntegers(llvm::ArrayRef<int64_t> values);
  /// Makes NaN of the elements [first, end) along `dim`, perhaps only within one batch.
  void poison(int dim, int64_t first, int64_t end, std::optional<int64_t> batch = std::nullopt);

  /// The bits of the nearest value.
  uint64_t encode(double value) const;
  void store(int64_t offset, uint64_t bits);

  /// Where an element is. Of a longer position, the last entries count.
  int64_t offset(llvm::ArrayRef<int64_t> position) const;
  /// The same, if dimensions have `symbols`.
  int64_t offset(llvm::StringRef symbols, const Index &index) const;
  double operator[](int64_t offset) const;

  llvm::ArrayRef<int64_t> sizes() const { return {shape.sizes, size_t(shape.rank)}; }
  const llvm::fltSemantics &type() const { return *semantics; }
  int elementBits() const { return width; }

  GgBuffer view();
  size_t bytes() const { return memory.size() * sizeof(Chunk); }

private:
  struct alignas(16) Chunk {
    unsigned char bytes[16];
  };

  uint64_t nan() const;
  /// Stores `bits()` in each element of `part`, a box that starts at the offset `start`.
  void fill(const GgBuffer &part, int64_t start, llvm::function_ref<uint64_t()> bits);

  GgBuffer shape{};
  /// Null for integers.
  const llvm::fltSemantics *semantics;
  int width;
  int contiguousDim;
  double needed = 0;
  /// The value of each pattern of up to 16 bits.
  std::vector<float> decoded;
  std::vector<Chunk> memory;
};

} // namespace gg::run

#endif // GG_TOOLS_GG_RUN_TENSOR_H
