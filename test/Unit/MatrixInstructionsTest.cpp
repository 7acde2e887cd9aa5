//===- MatrixInstructionsTest.cpp - The emulator's products ---------------===//

#include "EmulatorKernel.h"

#include "gg/Emulator/LaneMaps.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/Support/FormatVariadic.h"

#include <gtest/gtest.h>
#include <random>

using namespace gg::emulator;
using llvm::APFloat;
using llvm::formatv;

namespace {

using Type = const llvm::fltSemantics &;

/// The words of a lane at which its operands start, and their number.
enum Word : uint8_t { A = 0, B = 8, C = 16, AScale = 24, BScale = 25, Words = 32 };

struct Scales {
  const ScaleLayout &layout;
  Type type;
  int blocks;
};

class Product {
public:
  /// `call` makes `%d` of the words that `load` names.
  Product(const char *target, const MatrixLayout &layout, const std::string &call, const char *sums)
      : layout(layout), kernel(target, formatv(R"(
          %own = getelementptr [32 x i32], ptr addrspace(1) %in, i32 %tid
          %pd = getelementptr [8 x i32], ptr addrspace(1) %out, i32 %tid
          {0}
          store {1} %d, ptr addrspace(1) %pd, align 4)",
                                               call, sums)) {
    kernel.threads = layout.lanes;
    std::fill(kernel.in.begin(), kernel.in.end(), 0);
  }

  static std::string load(int word, const char *type) {
    return formatv("%p{0} = getelementptr i32, ptr addrspace(1) %own, i32 {0}\n"
                   "%r{0} = load {1}, ptr addrspace(1) %p{0}, align 4\n",
                   word, type);
  }

  void expectExact(Type type, std::optional<Scales> scales) {
    Matrix a = fill(A, layout.a, type), b = fill(B, layout.b, type);
    const Matrix c = fill(C, layout.d, APFloat::IEEEsingle());
    if (scales) {
      scale(*scales, AScale, scales->layout.a, layout.m,
            [&](int m, int k) -> float & { return a[m][k]; });
      scale(*scales, BScale, scales->layout.b, layout.n,
            [&](int n, int k) -> float & { return b[k][n]; });
    }
    ASSERT_EQ(kernel.run(), "") << kernel.body;
    for (int lane = 0; lane < layout.lanes; ++lane)
      for (int element = 0; element < layout.d.elements; ++element) {
        auto [row, column] = layout.d.at(lane, element);
        float sum = c[row][column];
        for (int k = 0; k < layout.k; ++k)
          sum += a[row][k] * b[k][column];
        ASSERT_EQ(llvm::bit_cast<float>(kernel.out[8 * lane + element]), sum) << kernel.body;
      }
  }

  const MatrixLayout &layout;
  EmulatorKernel kernel;

private:
  using Matrix = std::vector<std::array<float, 128>>;

  void put(int lane, Word first, int element, Type type, float value) {
    APFloat number(value);
    bool inexact = false;
    number.convert(type, APFloat::rmTowardZero, &inexact);
    const int bit = element * int(APFloat::getSizeInBits(type));
    kernel.in[Words * lane + first + bit / 32] |= number.bitcastToAPInt().getZExtValue()
                                                  << bit % 32;
  }

  /// Halves from -2 to 2, which every type holds.
  Matrix fill(Word first, Fragment fragment, Type type) {
    Matrix matrix(128);
    for (auto &row : matrix)
      for (float &value : row)
        value = float(int(random() % 9) - 4) / 2;
    for (int lane = 0; lane < layout.lanes; ++lane)
      for (int element = 0; element < fragment.elements; ++element) {
        auto [row, column] = fragment.at(lane, element);
        put(lane, first, element, type, matrix[row][column]);
      }
    return matrix;
  }

  void scale(const Scales &scales, Word word, Holder (*holder)(int, int), int lines,
             llvm::function_ref<float &(int line, int k)> element) {
    const int length = layout.k / scales.blocks;
    for (int line = 0; line < lines; ++line)
      for (int block = 0; block < scales.blocks; ++block) {
        const float factor = float(1 << random() % 4) / 2;
        put(holder(line, block).lane, word, holder(line, block).byte, scales.type, factor);
        for (int k = block * length; k < (block + 1) * length; ++k)
          element(line, k) *= factor;
      }
  }

  std::mt19937 random{1};
};

Product amd(const char *target, const MatrixLayout &layout, const char *name, const char *operand,
            const std::string &modifiers = "") {
  const char *sums = layout.lanes == 64 ? "<4 x float>" : "<8 x float>";
  const std::string loads = Product::load(A, operand) + Product::load(B, operand) +
                            Product::load(C, sums) + Product::load(AScale, "i32") +
                            Product::load(BScale, "i32");
  return {target, layout,
          formatv("{0} %d = call {1} @llvm.amdgcn.{2}({3} %r0, {3} %r8, {1} %r16 {4})", loads, sums,
                  name, operand, modifiers),
          sums};
}

Product nvidia(const char *target, const MatrixLayout &layout, const std::string &name,
               const char *operand = "i32") {
  const char *sums = "{float, float, float, float}";
  std::vector<int> words = {A, A + 1, A + 2, A + 3, B, B + 1, C, C + 1, C + 2, C + 3};
  if (llvm::StringRef(name).starts_with("block.scale"))
    words.insert(words.end(), {AScale, BScale});
  std::string loads;
  std::vector<std::string> operands;
  for (int word : words) {
    const char *type = word < C ? operand : word < AScale ? "float" : "i32";
    loads += Product::load(word, type);
    operands.push_back(formatv("{0} %r{1}{2}", type, word, word < AScale ? "" : ", i16 0, i16 0"));
  }
  return {target, layout,
          formatv("{0} %d = call {1} @llvm.nvvm.mma.{2}({3})", loads, sums, name,
                  llvm::make_range(operands.begin(), operands.end())),
          sums};
}

Type kF16 = APFloat::IEEEhalf(), kBF16 = APFloat::BFloat(), kE4M3 = APFloat::Float8E4M3FN(),
     kE2M1 = APFloat::Float4E2M1FN(), kE8M0 = APFloat::Float8E8M0FNU();
constexpr const char *kNoBroadcast = ", i32 0, i32 0, i32 0";
constexpr const char *kFp8Mma = "m16n8k32.row.col.f32.e4m3.e4m3.f32";
constexpr const char *kNvfp4Mma =
    "block.scale.m16n8k64.row.col.mxf4nvf4.scale.4x.f32.e2m1.e2m1.f32.ue4m3";

TEST(MatrixInstructions, CdnasMultiply) {
  auto expect = [](const char *target, const MatrixLayout &layout, Type type, const char *name,
                   const char *operand) {
    amd(target, layout, name, operand, kNoBroadcast).expectExact(type, {});
  };
  expect("gfx90a", kMfma16x16<4>, APFloat::IEEEsingle(), "mfma.f32.16x16x4f32", "float");
  expect("gfx90a", kMfma16x16<16>, kF16, "mfma.f32.16x16x16f16", "<4 x half>");
  expect("gfx942", kMfma16x16<16>, kBF16, "mfma.f32.16x16x16bf16.1k", "<4 x i16>");
  expect("gfx942", kMfma16x16<32>, APFloat::Float8E4M3FNUZ(), "mfma.f32.16x16x32.fp8.fp8", "i64");
  expect("gfx950", kMfma16x16<32>, kF16, "mfma.f32.16x16x32.f16", "<8 x half>");
  expect("gfx950", kMfma16x16<32>, kBF16, "mfma.f32.16x16x32.bf16", "<8 x bfloat>");
}

TEST(MatrixInstructions, OnlyCdna2FlushesSubnormalOperands) {
  for (const auto &[target, sum] : {std::pair{"gfx90a", 0.0F}, {"gfx942", 0x1p-20F}}) {
    Product product =
        amd(target, kMfma16x16<16>, "mfma.f32.16x16x16f16", "<4 x half>", kNoBroadcast);
    for (int word = 0; word < 64 * Words; ++word)
      product.kernel.in[word] = word % Words < B ? 0x00010001 : word % Words < C ? 0x3c003c00 : 0;
    ASSERT_EQ(product.kernel.run(), "");
    EXPECT_EQ(llvm::bit_cast<float>(product.kernel.out[0]), sum) << target;
  }
}

TEST(MatrixInstructions, RdnasMultiply) {
  amd("gfx1100", kWmmaRdna3, "wmma.f32.16x16x16.f16", "<16 x half>").expectExact(kF16, {});
  amd("gfx1100", kWmmaRdna3, "wmma.f32.16x16x16.bf16", "<16 x i16>").expectExact(kBF16, {});
  amd("gfx1201", kWmmaRdna4, "wmma.f32.16x16x16.f16", "<8 x half>").expectExact(kF16, {});
  amd("gfx1201", kWmmaRdna4, "wmma.f32.16x16x16.bf16", "<8 x i16>").expectExact(kBF16, {});
  amd("gfx1201", kWmmaRdna4Fp8, "wmma.f32.16x16x16.fp8.fp8", "<2 x i32>").expectExact(kE4M3, {});
}

TEST(MatrixInstructions, NvidiasMultiply) {
  nvidia("sm_80", kMma16x8<16>, "m16n8k16.row.col.bf16").expectExact(kBF16, {});
  nvidia("sm_80", kMma16x8<16>, "m16n8k16.row.col.f32.f32", "<2 x half>").expectExact(kF16, {});
  nvidia("sm_89", kMma16x8<32>, kFp8Mma).expectExact(kE4M3, {});
}

TEST(MatrixInstructions, Cdna4sScaleEachBlock) {
  auto expect = [](const MatrixLayout &layout, Type type, int format, const char *operand) {
    amd("gfx950", layout, "mfma.scale.f32.16x16x128.f8f6f4", operand,
        formatv(", i32 {0}, i32 {0}, i32 0, i32 %r24, i32 0, i32 %r25", format))
        .expectExact(type, Scales{kMfmaScales, kE8M0, 4});
  };
  expect(kMfma16x16x128Fp8, kE4M3, 0, "<8 x i32>");
  expect(kMfma16x16<128>, kE2M1, 4, "<4 x i32>");
}

TEST(MatrixInstructions, Sm120sScaleEachBlock) {
  nvidia("sm_120a", kMma16x8<32>,
         "block.scale.m16n8k32.row.col.mxf8f6f4.scale.1x.f32.e4m3.e4m3.f32.ue8m0")
      .expectExact(kE4M3, Scales{kMmaScales, kE8M0, 1});
  nvidia("sm_120a", kMma16x8<64>,
         "block.scale.m16n8k64.row.col.mxf4nvf4.scale.2x.f32.e2m1.e2m1.f32.ue8m0")
      .expectExact(kE2M1, Scales{kMmaScales, kE8M0, 2});
  nvidia("sm_120a", kMma16x8<64>, kNvfp4Mma).expectExact(kE2M1, Scales{kMmaScales, kE4M3, 4});
}

TEST(MatrixInstructions, AnUnsignedScaleMayNotHaveASign) {
  Product product = nvidia("sm_120a", kMma16x8<64>, kNvfp4Mma);
  product.kernel.in[BScale] = 0xb800;
  EXPECT_NE(product.kernel.run().find("top bit is set"), std::string::npos);
}

TEST(MatrixInstructions, AChipLacksThoseOfLaterOnes) {
  for (Product product :
       {nvidia("sm_86", kMma16x8<32>, kFp8Mma), nvidia("sm_100a", kMma16x8<64>, kNvfp4Mma),
        amd("gfx90a", kMfma16x16<32>, "mfma.f32.16x16x32.fp8.fp8", "i64", kNoBroadcast)})
    EXPECT_NE(product.kernel.run().find("does not support the intrinsic"), std::string::npos);
}

} // namespace
