//===- LaneMaps.h - Where matrix instructions keep elements -----*- C++ -*-===//
//
// These restate the vendors' documents. They share nothing with the maps in lib/Target, so that a
// mistake there gives a wrong result here.
//
//===----------------------------------------------------------------------===//

#ifndef GG_EMULATOR_LANEMAPS_H
#define GG_EMULATOR_LANEMAPS_H

namespace gg::emulator {

struct Element {
  int row;
  int column;
};

/// The elements of one matrix that each lane holds, from the low bits of its first register on.
struct Fragment {
  int elements;
  Element (*at)(int lane, int element);
};

/// D[m][n] = A[m][k] * B[k][n] + C[m][n], where C is laid out like D.
struct MatrixLayout {
  int lanes, m, n, k;
  Fragment a, b, d;
};

/// PTX ISA, "Matrix Fragments for mma.m16n8k16 with floating point type".
inline constexpr MatrixLayout kMma16x8x16 = {
    32,
    16,
    8,
    16,
    {8,
     [](int l, int e) { return Element{l / 4 + 8 * (e / 2 % 2), l % 4 * 2 + e % 2 + e / 4 * 8}; }},
    {4, [](int l, int e) { return Element{l % 4 * 2 + e % 2 + e / 2 * 8, l / 4}; }},
    {4, [](int l, int e) { return Element{l / 4 + e / 2 * 8, l % 4 * 2 + e % 2}; }}};

/// CDNA's 16 x 16 x K: each quarter of the wave holds a quarter of K.
template <int K>
inline constexpr MatrixLayout kMfma16x16 = {
    64,
    16,
    16,
    K,
    {K / 4, [](int l, int e) { return Element{l % 16, l / 16 * (K / 4) + e}; }},
    {K / 4, [](int l, int e) { return Element{l / 16 * (K / 4) + e, l % 16}; }},
    {4, [](int l, int e) { return Element{l / 16 * 4 + e, l % 16}; }}};

/// Both halves of the wave hold all of A and B.
inline constexpr MatrixLayout kWmmaRdna3 = {
    32,
    16,
    16,
    16,
    {16, [](int l, int e) { return Element{l % 16, e}; }},
    {16, [](int l, int e) { return Element{e, l % 16}; }},
    {8, [](int l, int e) { return Element{e * 2 + l / 16, l % 16}; }}};

inline constexpr MatrixLayout kWmmaRdna4 = {
    32,
    16,
    16,
    16,
    {8, [](int l, int e) { return Element{l % 16, e / 4 * 8 + l / 16 * 4 + e % 4}; }},
    {8, [](int l, int e) { return Element{e / 4 * 8 + l / 16 * 4 + e % 4, l % 16}; }},
    {8, [](int l, int e) { return Element{l / 16 * 8 + e, l % 16}; }}};

} // namespace gg::emulator

#endif // GG_EMULATOR_LANEMAPS_H
