//===- LaneMapsTest.cpp - Both sets of lane maps, against AMD's tables ----===//

#include "EmulatorKernel.h"

#include "gg/Emulator/LaneMaps.h"
#include "gg/Target/Target.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/Support/FormatVariadic.h"

#include <cstring>
#include <fstream>
#include <gtest/gtest.h>
#include <random>

using namespace gg::emulator;

namespace {

/// The row and column of each element of each lane.
using Table = std::vector<std::vector<std::pair<int, int>>>;

Table readTable(const std::string &name, char matrix) {
  std::ifstream file(GG_TEST_INPUTS "/amd-layouts/" + name + "_" + matrix + ".csv");
  Table table;
  std::string line;
  std::getline(file, line);
  while (std::getline(file, line)) {
    llvm::SmallVector<llvm::StringRef> cells;
    llvm::StringRef(line).split(cells, ',');
    table.emplace_back();
    for (llvm::StringRef cell : llvm::drop_begin(cells)) {
      auto [row, column] = cell.trim().drop_front(2).drop_back().split("][");
      table.back().emplace_back(std::stoi(row.str()), std::stoi(column.str()));
    }
  }
  return table;
}

Table tabulate(Fragment fragment, int lanes) {
  Table table(lanes);
  for (int lane = 0; lane < lanes; ++lane)
    for (int element = 0; element < fragment.elements; ++element)
      table[lane].emplace_back(fragment.at(lane, element).row, fragment.at(lane, element).column);
  return table;
}

Table tabulate(const gg::LaneMap &map, bool transpose = false) {
  Table table(1 << map.laneBits.size());
  for (int lane = 0; lane < int(table.size()); ++lane)
    for (int index = 0; index < map.registers(); ++index) {
      int row = map.ofLane(lane).row + map.ofRegister(index).row;
      int column = map.ofLane(lane).column + map.ofRegister(index).column;
      table[lane].emplace_back(transpose ? column : row, transpose ? row : column);
    }
  return table;
}

struct Instruction {
  const char *name;
  const MatrixLayout &layout;
  /// Null for NVIDIA's, which has no published table that a program can read.
  const char *table;
};

const Instruction kInstructions[] = {
    {"mma_16x8x16", kMma16x8<16>, nullptr},
    {"mfma_16x16x4", kMfma16x16<4>, "cdna3_v_mfma_f32_16x16x4_f32"},
    {"mfma_16x16x16", kMfma16x16<16>, "cdna3_v_mfma_f32_16x16x16_bf16"},
    {"mfma_16x16x32", kMfma16x16<32>, "cdna3_v_mfma_f32_16x16x32_fp8_fp8"},
    {"wmma_16x16x16_rdna3", kWmmaRdna3, "rdna3_v_wmma_f32_16x16x16_bf16"},
    {"wmma_16x16x16_rdna4", kWmmaRdna4, "rdna4_v_wmma_f32_16x16x16_bf16"},
};

TEST(LaneMaps, TheEmulatorsAreAmdsTables) {
  for (const auto &[name, layout, table] : kInstructions) {
    if (!table)
      continue;
    EXPECT_EQ(tabulate(layout.a, layout.lanes), readTable(table, 'A')) << name;
    EXPECT_EQ(tabulate(layout.b, layout.lanes), readTable(table, 'B')) << name;
    EXPECT_EQ(tabulate(layout.d, layout.lanes), readTable(table, 'D')) << name;
  }
}

TEST(LaneMaps, TheCompilersAreAmdsTablesOrTheEmulators) {
  for (const auto &[name, layout, table] : kInstructions) {
    const gg::MatrixInstruction *instruction = gg::findInstruction(name);
    ASSERT_NE(instruction, nullptr) << name;
    EXPECT_EQ(tabulate(instruction->a), table ? readTable(table, 'A') : tabulate(layout.a, 32));
    EXPECT_EQ(tabulate(instruction->b, true),
              table ? readTable(table, 'B') : tabulate(layout.b, 32));
    EXPECT_EQ(tabulate(instruction->d), table ? readTable(table, 'D') : tabulate(layout.d, 32));
  }
}

TEST(LaneMaps, NoInstructionOfTheCompilerIsLeftOut) {
  using Kind = gg::MatrixInstruction::Kind;
  for (const gg::Target &target : gg::allTargets())
    for (const gg::MatrixInstruction *used : target.instructions)
      EXPECT_TRUE(
          used->kind == Kind::Fma || used->kind == Kind::Wgmma ||
          llvm::any_of(kInstructions, [&](auto &known) { return used->name == known.name; }))
          << used->name.str();
}

/// Each lane's A, B and C lie in 128 bytes of its own, at 0, 32 and 64; D takes 32 bytes a lane.
void expectProduct(const char *target, const MatrixLayout &layout, const llvm::fltSemantics &type,
                   const std::string &call, const char *resultType) {
  EmulatorKernel kernel(target, llvm::formatv(R"(
      %pa = getelementptr [128 x i8], ptr addrspace(1) %in, i32 %tid
      %pb = getelementptr i8, ptr addrspace(1) %pa, i32 32
      %pc = getelementptr i8, ptr addrspace(1) %pa, i32 64
      %pd = getelementptr [32 x i8], ptr addrspace(1) %out, i32 %tid
      {0}
      store {1} %d, ptr addrspace(1) %pd, align 4)",
                                              call, resultType));
  kernel.threads = layout.lanes;
  std::mt19937 random(1);
  float matrices[3][32][32];
  for (auto &matrix : matrices)
    for (auto &row : matrix)
      for (float &value : row)
        value = float(int(random() % 17) - 8) / 4;
  const Fragment fragments[] = {layout.a, layout.b, layout.d};
  for (size_t lane = 0; lane < size_t(layout.lanes); ++lane)
    for (size_t operand = 0; operand < 3; ++operand)
      for (int element = 0; element < fragments[operand].elements; ++element) {
        auto [row, column] = fragments[operand].at(int(lane), element);
        llvm::APFloat value(matrices[operand][row][column]);
        bool inexact = false;
        if (operand < 2)
          value.convert(type, llvm::APFloat::rmTowardZero, &inexact);
        llvm::APInt bits = value.bitcastToAPInt();
        size_t bytes = bits.getBitWidth() / 8;
        std::memcpy(reinterpret_cast<char *>(&kernel.in[32 * lane + 8 * operand]) + element * bytes,
                    bits.getRawData(), bytes);
      }

  ASSERT_EQ(kernel.run(), "") << call;
  for (int lane = 0; lane < layout.lanes; ++lane)
    for (int element = 0; element < layout.d.elements; ++element) {
      auto [row, column] = layout.d.at(lane, element);
      float sum = matrices[2][row][column];
      for (int k = 0; k < layout.k; ++k)
        sum += matrices[0][row][k] * matrices[1][k][column];
      ASSERT_EQ(llvm::bit_cast<float>(kernel.out[8 * lane + element]), sum) << call;
    }
}

TEST(MatrixInstructions, AmdsMultiply) {
  const llvm::fltSemantics &bf16 = llvm::APFloat::BFloat(), &f16 = llvm::APFloat::IEEEhalf();
  auto expect = [](const char *target, const MatrixLayout &layout, const llvm::fltSemantics &type,
                   const char *name, const char *operand) {
    bool mfma = layout.lanes == 64;
    const char *result = mfma ? "<4 x float>" : "<8 x float>";
    expectProduct(target, layout, type,
                  llvm::formatv(R"(%a = load {0}, ptr addrspace(1) %pa, align 4
                                   %b = load {0}, ptr addrspace(1) %pb, align 4
                                   %c = load {1}, ptr addrspace(1) %pc, align 4
                                   %d = call {1} @llvm.amdgcn.{2}({0} %a, {0} %b, {1} %c {3}))",
                                operand, result, name, mfma ? ", i32 0, i32 0, i32 0" : ""),
                  result);
  };
  expect("gfx90a", kMfma16x16<4>, llvm::APFloat::IEEEsingle(), "mfma.f32.16x16x4f32", "float");
  expect("gfx90a", kMfma16x16<16>, f16, "mfma.f32.16x16x16f16", "<4 x half>");
  expect("gfx942", kMfma16x16<16>, bf16, "mfma.f32.16x16x16bf16.1k", "<4 x i16>");
  expect("gfx950", kMfma16x16<32>, f16, "mfma.f32.16x16x32.f16", "<8 x half>");
  expect("gfx950", kMfma16x16<32>, bf16, "mfma.f32.16x16x32.bf16", "<8 x bfloat>");
  expect("gfx1100", kWmmaRdna3, f16, "wmma.f32.16x16x16.f16", "<16 x half>");
  expect("gfx1100", kWmmaRdna3, bf16, "wmma.f32.16x16x16.bf16", "<16 x i16>");
  expect("gfx1201", kWmmaRdna4, f16, "wmma.f32.16x16x16.f16", "<8 x half>");
  expect("gfx1201", kWmmaRdna4, bf16, "wmma.f32.16x16x16.bf16", "<8 x i16>");
}

TEST(MatrixInstructions, NvidiasMultiply) {
  auto expect = [](const llvm::fltSemantics &type, const char *name, const char *pair) {
    const char *result = "{float, float, float, float}";
    std::string loads;
    std::vector<std::string> operands;
    for (int word : {0, 1, 2, 3, 8, 9, 16, 17, 18, 19}) {
      const char *wordType = word < 16 ? pair : "float";
      loads += llvm::formatv("%p{0} = getelementptr i32, ptr addrspace(1) %pa, i32 {0}\n"
                             "%r{0} = load {1}, ptr addrspace(1) %p{0}\n",
                             word, wordType);
      operands.push_back(llvm::formatv("{0} %r{1}", wordType, word));
    }
    expectProduct("sm_80", kMma16x8<16>, type,
                  llvm::formatv("{0} %d = call {1} @llvm.nvvm.mma.m16n8k16.row.col.{2}({3})", loads,
                                result, name, llvm::make_range(operands.begin(), operands.end())),
                  result);
  };
  expect(llvm::APFloat::BFloat(), "bf16", "i32");
  expect(llvm::APFloat::IEEEhalf(), "f32.f32", "<2 x half>");
}

} // namespace
