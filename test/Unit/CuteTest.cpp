//===- CuteTest.cpp - tcgen05's descriptors and lane maps, against CuTe's -===//

#include "Emulator/Descriptor.h"
#include "GeneratedKernel.h"
#include "gg/Emulator/LaneMaps.h"
#include "gg/Target/Config.h"

#include "llvm/IR/Constants.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/FormatVariadic.h"

#include <cute/tensor.hpp>

#include <cute/atom/copy_traits_sm100.hpp>
#include <cute/atom/mma_traits_sm100.hpp>
#include <gtest/gtest.h>

using namespace cute;
using namespace gg::emulator;
using UMMA::Major;

namespace {

/// CuTe counts bits, and so many from one lane of tensor memory to the next.
constexpr int kLaneBits = TMEM::DP_b::value;

template <typename Load>
void expectLoad(Element (*at)(int, int), int words) {
  using Traits = Copy_Traits<Load>;
  for (int thread = 0; thread < 32; ++thread)
    for (int word = 0; word < words; ++word)
      EXPECT_EQ(int(typename Traits::ValID()(typename Traits::DstLayout()(thread, 32 * word))),
                at(thread, word).row * kLaneBits + 32 * at(thread, word).column);
}

TEST(Cute, LoadsTensorMemoryAsTheEmulatorAndTheCompilerDo) {
  expectLoad<SM100_TMEM_LOAD_32dp32b8x>(tensor32x32b, 8);
  expectLoad<SM100_TMEM_LOAD_16dp256b8x>(tensor16x256b, 32);
  expectLoad<SM100_TMEM_LOAD_16dp256b1x>(
      [](int thread, int word) {
        const gg::LaneMap &sums = gg::findInstruction("tcgen05_128x8x16")->d;
        const gg::Place lane = sums.ofLane(thread), own = sums.ofRegister(word);
        return Element{lane.row + own.row, lane.column + own.column};
      },
      4);
}

/// Of 128 rows by one instruction's k, in a tile that is `Depth` deep.
template <Major Order, int Depth, typename Atom, typename Type>
void expectMatrix(Atom atom, Type) {
  constexpr int kBytes = sizeof(Type), kStep = std::min(Depth, 32 / kBytes);
  alignas(1024) static Type memory[128 * Depth];
  using Panels = std::conditional_t<Order == Major::K, Step<_1, _2>, Step<_2, _1>>;
  const auto tile =
      make_tensor(make_smem_ptr(memory), tile_to_shape(atom, Shape<_128, Int<Depth>>(), Panels()));
  const auto matrix = local_tile(tile, Shape<_128, Int<kStep>>(), make_coord(0, 0));
  const Descriptor read(UMMA::make_umma_desc<Order>(matrix).desc_, Order == Major::MN);
  for (int row = 0; row < 128; ++row)
    for (int k = 0; k < kStep; ++k)
      ASSERT_EQ(read.addressOf(row, k, 8 * kBytes) - read.start,
                (&matrix(row, k) - memory) * kBytes);
}

TEST(Cute, DescribesMatricesAsTheEmulatorReadsThem) {
  // It complains that a host has no addresses in shared memory, and takes 0.
  testing::internal::CaptureStdout();
  expectMatrix<Major::K, 64>(UMMA::Layout_K_SW128_Atom<uint16_t>(), uint16_t());
  expectMatrix<Major::K, 64>(UMMA::Layout_K_SW64_Atom<uint8_t>(), uint8_t());
  expectMatrix<Major::K, 32>(UMMA::Layout_K_INTER_Atom<uint8_t>(), uint8_t());
  expectMatrix<Major::MN, 64>(UMMA::Layout_MN_SW128_Atom<uint16_t>(), uint16_t());
  expectMatrix<Major::MN, 128>(UMMA::Layout_MN_SW128_Atom<uint8_t>(), uint8_t());
  testing::internal::GetCapturedStdout();
}

/// The first instruction descriptor of a product of 256 x 256 by 256 x 128.
uint32_t generate(const char *data, const char *scale, int block, const char *order, int cluster) {
  const std::string product =
      llvm::formatv("%y = grouped_mm.matmul %a, %b {{config = {{tile_m = 128, tile_n = 128, "
                    "width_step = 128, cluster = {0}}} : !a, !b -> !y\n return %y : !y }",
                    cluster);
  const std::string types =
      llvm::formatv("!x = tensor<1x256x256x{0}, #grouped_mm.layout<{1}>>\n"
                    "!w = tensor<1x256x128x{0}, #grouped_mm.layout<column_major>>\n"
                    "!y = tensor<1x256x128xf32>\n",
                    data, order);
  const std::string function =
      !scale ? "!a = !x\n!b = !w\nfunc.func @f(%a: !a, %b: !b) -> !y {"
             : llvm::formatv("!xs = tensor<1x256x{0}x{1}>\n!ws = tensor<1x{0}x128x{1}>\n"
                             "!a = tensor<1x256x256xbf16>\n!b = tensor<1x256x128xbf16>\n"
                             "func.func @f(%x: !x, %xs: !xs, %w: !w, %ws: !ws) -> !y {{\n"
                             "%a = grouped_mm.dequantize %x, %xs block [1, {2}] : !x, !xs -> !a\n"
                             "%b = grouped_mm.dequantize %w, %ws block [{2}, 1] : !w, !ws -> !b\n",
                             256 / block, scale, block)
                   .str();
  llvm::LLVMContext context;
  const auto module = generateModule({types + function + product, ""}, "sm_100a", context);
  llvm::Value *descriptor = callsOf(*module, {"tcgen05.mma"}).front()->getArgOperand(3);
  return uint32_t(llvm::cast<llvm::ConstantInt>(descriptor)->getZExtValue());
}

template <typename Type, int M, Major Order = Major::K>
uint32_t plain() {
  return UMMA::make_instr_desc<Type, Type, float, M, 128, Order, Major::K>().desc_;
}

template <typename Type, typename Scale, int M>
uint32_t scaled() {
  return UMMA::make_instr_desc_block_scaled<Type, Type, float, Scale, M, 128, Major::K, Major::K>();
}

TEST(Cute, DescribesProductsAsTheCompilerDoes) {
  const char *rows = "row_major", *fp8 = "f8E4M3FN", *fp4 = "f4E2M1FN", *power = "f8E8M0FNU";
  EXPECT_EQ(generate("bf16", nullptr, 0, rows, 1), (plain<bfloat16_t, 128>()));
  EXPECT_EQ(generate("f16", nullptr, 0, "column_major", 2), (plain<half_t, 256, Major::MN>()));
  EXPECT_EQ(generate(fp8, "f32", 128, rows, 1), (plain<float_e4m3_t, 128>()));
  EXPECT_EQ(generate(fp8, power, 32, rows, 2), (scaled<float_e4m3_t, float_ue8m0_t, 256>()));
  EXPECT_EQ(generate(fp4, power, 32, rows, 1), (scaled<float_e2m1_t, float_ue8m0_t, 128>()));
  EXPECT_EQ(generate(fp4, fp8, 16, rows, 2), (scaled<float_e2m1_t, float_ue4m3_t, 256>()));
}

TEST(Cute, GivesEachBlockOfAPairItsRowsOfAAndTheSumsAndHalfOfB) {
  using Pair =
      MMA_Traits<SM100_MMA_F16BF16_2x1SM_SS<half_t, half_t, float, 256, 48, Major::K, Major::K>>;
  const gg::TeamLayout layout = {gg::findInstruction("tcgen05_128x8x16"), {128, 48}};
  EXPECT_EQ(int(Pair::ALayout()(1, 0)), layout.staged(0, 2));
  EXPECT_EQ(int(Pair::BLayout()(1, 0)), layout.staged(1, 2));
  EXPECT_EQ(int(Pair::CLayout()(1, 0)), layout.instruction->m);
}

} // namespace
