//===- Matrix.h - Matrix instructions ---------------------------*- C++ -*-===//

#ifndef GG_LIB_EMULATOR_MATRIX_H
#define GG_LIB_EMULATOR_MATRIX_H

#include "Block.h"
#include "Numbers.h"

#include "gg/Emulator/LaneMaps.h"

#include <array>

namespace gg::emulator {

/// The row-major index of every element of every lane.
template <int Lanes, int Elements>
constexpr auto indicesOf(Fragment fragment, int columns) {
  std::array<std::array<uint16_t, Elements>, Lanes> indices{};
  for (int lane = 0; lane < Lanes; ++lane)
    for (int element = 0; element < Elements; ++element) {
      Element at = fragment.at(lane, element);
      indices[lane][element] = at.row * columns + at.column;
    }
  return indices;
}

/// The operands of an instruction that starts with A, B and C, gathered from a wave.
template <const MatrixLayout &L, typename Type>
class Matrices {
public:
  static constexpr int kB = L.a.elements * Type::kBits / 8;
  static constexpr int kC = kB + L.b.elements * Type::kBits / 8;
  /// Where the operands after C start.
  static constexpr int kRest = kC + L.d.elements * sizeof(float);

  explicit Matrices(llvm::MutableArrayRef<Lane> wave) : wave(wave) {
    for (int l = 0; l < L.lanes; ++l) {
      const char *operands = wave[l].mailbox;
      for (int e = 0; e < L.a.elements; ++e)
        a[kInA[l][e]] = element<Type>(operands, e);
      for (int e = 0; e < L.b.elements; ++e)
        b[kInB[l][e]] = element<Type>(operands + kB, e);
      for (int e = 0; e < L.d.elements; ++e)
        d[kInD[l][e]] = element<F32>(operands + kC, e);
    }
  }

  /// Products are added to C in the order of k, each rounded to f32.
  void multiply() {
    addProducts(d, 0, L.k);
    finish();
  }

  /// The products of each of `blocks` are summed apart and scaled. The scales of A and B are in the
  /// operands at `aOffset` and `bOffset`.
  template <typename Scale>
  void multiplyScaled(const ScaleLayout &layout, int blocks, int aOffset, int bOffset) {
    auto scale = [&](Holder holder, int offset) -> double {
      return element<Scale>(wave[holder.lane].mailbox + offset, holder.byte);
    };
    for (int block = 0; block < blocks; ++block) {
      float sums[L.m * L.n] = {};
      addProducts(sums, block * L.k / blocks, (block + 1) * L.k / blocks);
      double columns[L.n];
      for (int n = 0; n < L.n; ++n)
        columns[n] = scale(layout.b(n, block), bOffset);
      for (int m = 0; m < L.m; ++m) {
        const double row = scale(layout.a(m, block), aOffset);
        for (int n = 0; n < L.n; ++n)
          d[m * L.n + n] += sums[m * L.n + n] * row * columns[n];
      }
    }
    finish();
  }

private:
  static constexpr auto kInA = indicesOf<L.lanes, L.a.elements>(L.a, L.k);
  static constexpr auto kInB = indicesOf<L.lanes, L.b.elements>(L.b, L.n);
  static constexpr auto kInD = indicesOf<L.lanes, L.d.elements>(L.d, L.n);

  void addProducts(float *__restrict sums, int first, int end) const {
    // The product of two elements is exact in this type.
    using Product = std::conditional_t<Type::kBits == 32, double, float>;
    for (int k = first; k < end; ++k)
      for (int m = 0; m < L.m; ++m)
        for (int n = 0; n < L.n; ++n)
          sums[m * L.n + n] += Product(a[m * L.k + k]) * b[k * L.n + n];
  }

  void finish() {
    for (int l = 0; l < L.lanes; ++l)
      for (int e = 0; e < L.d.elements; ++e)
        wave[l].setResult(d[kInD[l][e]], e * sizeof(float));
  }

  llvm::MutableArrayRef<Lane> wave;
  float a[L.m * L.k], b[L.k * L.n], d[L.m * L.n];
};

template <const MatrixLayout &L, typename Type>
void multiply(llvm::MutableArrayRef<Lane> wave, int) {
  Matrices<L, Type>(wave).multiply();
}

} // namespace gg::emulator

#endif // GG_LIB_EMULATOR_MATRIX_H
