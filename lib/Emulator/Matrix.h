//===- Matrix.h - Matrix instructions ---------------------------*- C++ -*-===//

#ifndef GG_LIB_EMULATOR_MATRIX_H
#define GG_LIB_EMULATOR_MATRIX_H

#include "Block.h"

#include "gg/Emulator/LaneMaps.h"

#include "llvm/ADT/bit.h"

#include <array>

namespace gg::emulator {

// Element types. `Product` holds the product of two elements exactly.

struct BF16 {
  using Bits = uint16_t;
  using Product = float;
  static float widen(Bits bits) { return llvm::bit_cast<float>(uint32_t(bits) << 16); }
};

struct F16 {
  using Bits = uint16_t;
  using Product = float;
  static float widen(Bits bits) {
    uint32_t magnitude = uint32_t(bits & 0x7fff) << 13;
    // Scaling moves the exponent's bias from 15 to 127, and normalises subnormal values.
    uint32_t finite = llvm::bit_cast<uint32_t>(llvm::bit_cast<float>(magnitude) * 0x1p112f);
    uint32_t special = (bits & 0x7c00) == 0x7c00 ? 0x7f800000 : 0;
    return llvm::bit_cast<float>(finite | special | uint32_t(bits & 0x8000) << 16);
  }
};

struct F32 {
  using Bits = float;
  using Product = double;
  static float widen(Bits bits) { return bits; }
};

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

/// The operands are A, B and C. Products are added to C in the order of k, each rounded to f32.
template <const MatrixLayout &L, typename Type>
void multiply(llvm::MutableArrayRef<Lane> wave, int) {
  using Bits = typename Type::Bits;
  static constexpr auto inA = indicesOf<L.lanes, L.a.elements>(L.a, L.k);
  static constexpr auto inB = indicesOf<L.lanes, L.b.elements>(L.b, L.n);
  static constexpr auto inD = indicesOf<L.lanes, L.d.elements>(L.d, L.n);
  constexpr int bOffset = L.a.elements * sizeof(Bits);
  constexpr int cOffset = bOffset + L.b.elements * sizeof(Bits);

  float a[L.m * L.k], b[L.k * L.n], d[L.m * L.n];
  for (int l = 0; l < L.lanes; ++l) {
    const Lane &lane = wave[l];
    for (int e = 0; e < L.a.elements; ++e)
      a[inA[l][e]] = Type::widen(lane.operand<Bits>(e * sizeof(Bits)));
    for (int e = 0; e < L.b.elements; ++e)
      b[inB[l][e]] = Type::widen(lane.operand<Bits>(bOffset + e * sizeof(Bits)));
    for (int e = 0; e < L.d.elements; ++e)
      d[inD[l][e]] = lane.operand<float>(cOffset + e * sizeof(float));
  }
  for (int k = 0; k < L.k; ++k)
    for (int m = 0; m < L.m; ++m)
      for (int n = 0; n < L.n; ++n)
        d[m * L.n + n] += typename Type::Product(a[m * L.k + k]) * b[k * L.n + n];
  for (int l = 0; l < L.lanes; ++l)
    for (int e = 0; e < L.d.elements; ++e)
      wave[l].setResult(d[inD[l][e]], e * sizeof(float));
}

} // namespace gg::emulator

#endif // GG_LIB_EMULATOR_MATRIX_H
