//===- LaneMapsTest.cpp - Both sets of lane maps, against AMD's tables ----===//

#include "gg/Emulator/LaneMaps.h"
#include "gg/Target/Target.h"

#include "llvm/ADT/STLExtras.h"

#include <fstream>
#include <gtest/gtest.h>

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
  /// Null where there is no published table that a program can read.
  const char *table;
  const ScaleLayout *scales = nullptr;
};

const Instruction kInstructions[] = {
    {"mma_16x8x8_tf32", kMma16x8<8>, nullptr},
    {"mma_16x8x16", kMma16x8<16>, nullptr},
    {"mfma_16x16x4", kMfma16x16<4>, "cdna3_v_mfma_f32_16x16x4_f32"},
    {"mfma_16x16x16", kMfma16x16<16>, "cdna3_v_mfma_f32_16x16x16_bf16"},
    {"mfma_16x16x32", kMfma16x16<32>, "cdna3_v_mfma_f32_16x16x32_fp8_fp8"},
    {"wmma_16x16x16_rdna3", kWmmaRdna3, "rdna3_v_wmma_f32_16x16x16_bf16"},
    {"wmma_16x16x16_rdna4", kWmmaRdna4, "rdna4_v_wmma_f32_16x16x16_bf16"},
    {"mma_16x8x32_fp8", kMma16x8<32>, nullptr},
    {"mma_16x8x32_mxfp8", kMma16x8<32>, nullptr, &kMmaScales},
    {"mma_16x8x64_mxfp4", kMma16x8<64>, nullptr, &kMmaScales},
    {"mma_16x8x64_nvfp4", kMma16x8<64>, nullptr, &kMmaScales},
    {"mfma_16x16x32_fp8", kMfma16x16<32>, "cdna3_v_mfma_f32_16x16x32_fp8_fp8"},
    {"mfma_16x16x128_fp8", kMfma16x16x128Fp8, nullptr},
    {"mfma_16x16x128_mxfp8", kMfma16x16x128Fp8, nullptr, &kMfmaScales},
    {"mfma_16x16x128_mxfp4", kMfma16x16<128>, nullptr, &kMfmaScales},
    {"wmma_16x16x16_fp8", kWmmaRdna4Fp8, "rdna4_v_wmma_f32_16x16x16_fp8_fp8"},
};

TEST(LaneMaps, TheEmulatorsAreAmdsTables) {
  for (const auto &[name, layout, table, scales] : kInstructions) {
    if (!table)
      continue;
    EXPECT_EQ(tabulate(layout.a, layout.lanes), readTable(table, 'A')) << name;
    EXPECT_EQ(tabulate(layout.b, layout.lanes), readTable(table, 'B')) << name;
    EXPECT_EQ(tabulate(layout.d, layout.lanes), readTable(table, 'D')) << name;
  }
}

TEST(LaneMaps, TheCompilersAreAmdsTablesOrTheEmulators) {
  for (const auto &[name, layout, table, scales] : kInstructions) {
    const gg::MatrixInstruction *instruction = gg::findInstruction(name);
    ASSERT_NE(instruction, nullptr) << name;
    EXPECT_EQ(tabulate(instruction->a),
              table ? readTable(table, 'A') : tabulate(layout.a, layout.lanes));
    EXPECT_EQ(tabulate(instruction->b, true),
              table ? readTable(table, 'B') : tabulate(layout.b, layout.lanes));
    EXPECT_EQ(tabulate(instruction->d),
              table ? readTable(table, 'D') : tabulate(layout.d, layout.lanes));
  }
}

TEST(LaneMaps, NoInstructionOfTheCompilerIsLeftOut) {
  using Kind = gg::MatrixInstruction::Kind;
  for (const gg::Target &target : gg::allTargets())
    for (const gg::MatrixInstruction *used : target.instructions)
      EXPECT_TRUE(
          used->kind == Kind::Fma || used->isAsynchronous() ||
          llvm::any_of(kInstructions, [&](auto &known) { return used->name == known.name; }))
          << used->name.str();
}

TEST(LaneMaps, TheCompilerPutsScalesWhereTheEmulatorReadsThem) {
  for (const auto &[name, layout, table, scales] : kInstructions) {
    const gg::MatrixInstruction &instruction = *gg::findInstruction(name);
    ASSERT_EQ(instruction.scaleBlock != 0, scales != nullptr) << name;
    if (!scales)
      continue;
    auto expect = [&](const Table &held, Holder (*holder)(int, int), int lines) {
      for (int line = 0; line < lines; ++line)
        for (int block = 0; block < instruction.k / instruction.scaleBlock; ++block) {
          auto [lane, byte] = holder(line, block);
          EXPECT_EQ(held.at(lane).at(byte), std::pair(line, block)) << instruction.name.str();
        }
    };
    expect(tabulate(instruction.aScale), scales->a, layout.m);
    expect(tabulate(instruction.bScale), scales->b, layout.n);
  }
}

} // namespace
