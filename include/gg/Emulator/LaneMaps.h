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

/// A byte of a lane's scale register.
struct Holder {
  int lane;
  int byte;
};

/// Where the scale of one block of k is, for a row of A and for a column of B.
struct ScaleLayout {
  Holder (*a)(int row, int block);
  Holder (*b)(int column, int block);
};

/// PTX ISA, "Matrix Fragments for mma.m16n8k16 with floating point type", "... for mma.m16n8k32"
/// and
/// "... for mma.m16n8k64". A register holds K / 8 neighbours along k.
template <int K, int N = K / 8>
inline constexpr MatrixLayout kMma16x8 = {
    32,
    16,
    8,
    K,
    {4 * N,
     [](int l, int e) {
       return Element{l / 4 + e / N % 2 * 8, l % 4 * N + e % N + (e < 2 * N ? 0 : K / 2)};
     }},
    {2 * N, [](int l, int e) { return Element{l % 4 * N + e % N + (e < N ? 0 : K / 2), l / 4}; }},
    {4, [](int l, int e) { return Element{l / 4 + e / 2 * 8, l % 4 * 2 + e % 2}; }}};

/// PTX ISA, "Block Scaling for mma.sync", with all selectors 0. Quad r gives row r of A in its
/// first lane and row r + 8 in its second, and column r of B in its first.
inline constexpr ScaleLayout kMmaScales = {
    [](int row, int block) { return Holder{row % 8 * 4 + row / 8, block}; },
    [](int column, int block) { return Holder{column * 4, block}; }};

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

/// CDNA4's 16 x 16 x 128 on FP4 is `kMfma16x16<128>`. On FP8 it is two halves of 64, one after the
/// other. These and the scales follow the tables in Composable Kernel's test/mx_mfma_op.
inline constexpr MatrixLayout kMfma16x16x128Fp8 = {
    64,
    16,
    16,
    128,
    {32, [](int l, int e) { return Element{l % 16, e / 16 * 64 + l / 16 * 16 + e % 16}; }},
    {32, [](int l, int e) { return Element{e / 16 * 64 + l / 16 * 16 + e % 16, l % 16}; }},
    kMfma16x16<128>.d};

inline constexpr ScaleLayout kMfmaScales = {
    [](int row, int block) { return Holder{block * 16 + row, 0}; },
    [](int column, int block) { return Holder{block * 16 + column, 0}; }};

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

inline constexpr MatrixLayout kWmmaRdna4Fp8 = {
    32,
    16,
    16,
    16,
    {8, [](int l, int e) { return Element{l % 16, l / 16 * 8 + e}; }},
    {8, [](int l, int e) { return Element{l / 16 * 8 + e, l % 16}; }},
    kWmmaRdna4.d};

/// The lane and the column of tensor memory of a thread's word, after the PTX ISA's "Matrix
/// fragments for shape" of `tcgen05.ld`.
constexpr Element tensor32x32b(int thread, int word) { return {thread, word}; }
constexpr Element tensor16x256b(int thread, int word) {
  return {thread / 4 + word / 2 % 2 * 8, word / 4 * 8 + thread % 4 * 2 + word % 2};
}

} // namespace gg::emulator

#endif // GG_EMULATOR_LANEMAPS_H
