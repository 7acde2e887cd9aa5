//===- ScheduleTest.cpp - Which tiles a generated schedule runs -----------===//
//
// Interprets the IR that --gg-schedule leaves, one warp for each block. That counts the rows
// that are multiplied, which no result shows.
//
//===----------------------------------------------------------------------===//

#include "gg/Compiler/Pipeline.h"
#include "gg/Dialect/GroupedMM/Passes.h"
#include "gg/Dialect/Tile/Emitter.h"
#include "gg/Dialect/Tile/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/TypeSwitch.h"

#include <gtest/gtest.h>

#include <map>
#include <numeric>
#include <random>

using namespace mlir;
using namespace gg::tile;

namespace {

struct Tile {
  int64_t group, m, n, k, end, width;
};

struct Launch {
  std::vector<int64_t> offsets;
  int64_t rows;
  int blocks;
};

class Warp {
public:
  Warp(const Launch &launch, int lanes, int block) : launch(launch), lanes(lanes), block(block) {}

  using Lanes = SmallVector<int64_t, 64>;
  using Results = SmallVector<Lanes, 1>;

  /// Returns the operands of the block's terminator.
  Results run(Block &code, const Results &arguments) {
    for (auto [argument, value] : llvm::zip(code.getArguments(), arguments))
      values[argument] = value;
    for (Operation &op : code) {
      Results operands;
      for (const Value operand : op.getOperands())
        operands.push_back(values.lookup(operand));
      if (op.hasTrait<OpTrait::IsTerminator>())
        return operands;
      for (auto [result, value] : llvm::zip(op.getResults(), execute(&op, operands)))
        values[result] = value;
    }
    return {};
  }

  std::vector<Tile> tiles;

private:
  Results execute(Operation *op, const Results &in) {
    if (isa<WorkOp>(op)) {
      tiles.push_back({in[0][0], in[1][0], in[2][0], in[3][0], in[4][0], in[5][0]});
      return {};
    }
    if (auto branch = dyn_cast<scf::IfOp>(op))
      return holds<WorkOp>(op) && in[0][0] ? run(*branch.thenBlock(), {}) : Results();
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      Results state(in.begin() + 3, in.end());
      for (int64_t index = in[0][0]; index < in[1][0]; index += in[2][0]) {
        state.insert(state.begin(), Lanes(lanes, index));
        state = run(*loop.getBody(), state);
      }
      return state;
    }
    if (auto loop = dyn_cast<scf::WhileOp>(op)) {
      for (Results state = in;; state = run(*loop.getAfterBody(), state)) {
        state = run(*loop.getBeforeBody(), state);
        const bool again = state.front()[0];
        state.erase(state.begin());
        if (!again)
          return state;
      }
    }
    return {
        llvm::map_to_vector<64>(llvm::seq(lanes), [&](int lane) { return compute(op, in, lane); })};
  }

  int64_t compute(Operation *op, const Results &in, int lane) const {
    auto at = [&](size_t index) {
      return index < in.size() && !in[index].empty() ? in[index][lane] : 0;
    };
    const int64_t a = at(0), b = at(1);
    return llvm::TypeSwitch<Operation *, int64_t>(op)
        .Case([&](arith::ConstantOp constant) {
          return getConstantIntValue(constant.getValue()).value_or(0) &
                 (constant.getType().isInteger(1) ? 1 : -1);
        })
        .Case([&](arith::AddIOp) { return a + b; })
        .Case([&](arith::SubIOp) { return a - b; })
        .Case([&](arith::MulIOp) { return a * b; })
        .Case([&](arith::DivUIOp) { return a / b; })
        .Case([&](arith::RemUIOp) { return a % b; })
        .Case([&](arith::AndIOp) { return a & b; })
        .Case([&](arith::OrIOp) { return a | b; })
        .Case([&](arith::XOrIOp) { return a ^ b; })
        .Case([&](arith::MinSIOp) { return std::min(a, b); })
        .Case([&](arith::MaxSIOp) { return std::max(a, b); })
        .Case([&](arith::IndexCastOp) { return a; })
        .Case([&](arith::SelectOp) { return a ? b : at(2); })
        .Case([&](arith::CmpIOp compare) {
          return arith::applyCmpPredicate(compare.getPredicate(), APInt(64, a), APInt(64, b));
        })
        .Case([&](memref::DimOp) { return launch.rows; })
        .Case([&](memref::LoadOp) { return launch.offsets.at(b); })
        .Case([&](ShuffleOp) { return in[0][b]; })
        .Case([&](FirstLaneOp) { return llvm::find(in[0], 1) - in[0].begin(); })
        .Case([&](IdOp id) {
          return id.getKind() == IdKind::Lane    ? lane
                 : id.getKind() == IdKind::Block ? block
                                                 : launch.blocks;
        })
        .Default([](Operation *other) {
          ADD_FAILURE() << "cannot interpret " << other->getName().getStringRef().str();
          return 0;
        });
  }

  const Launch &launch;
  const int lanes, block;
  DenseMap<Value, Lanes> values;
};

constexpr int kFeatures = 768;

class Schedule {
public:
  Schedule(StringRef target, bool raggedK, size_t groups, const std::string &pinned,
           bool elide = true) {
    DialectRegistry registry;
    gg::registerDialects(registry);
    context.appendDialectRegistry(registry);
    const std::string g = std::to_string(groups);
    const std::string types = raggedK ? "!a = tensor<768x?xbf16, #grouped_mm.layout<column_major>> "
                                        "!b = tensor<?x768xbf16> !c = tensor<" +
                                            g + "x768x768xbf16>"
                                      : "!a = tensor<?x768xbf16> !b = tensor<" + g +
                                            "x768x768xbf16> !c = tensor<?x768xbf16>";
    module = parseSourceString<ModuleOp>(
        types + " !o = tensor<" + g + "xi32> func.func @f(%a: !a, %b: !b, %o: !o) -> !c {" +
            "%c = grouped_mm.matmul %a, %b offsets %o : !o tail zero {config = {" + pinned +
            "}} : !a, !b -> !c return %c : !c }",
        &context);
    PassManager passes(&context);
    passes.addPass(gg::grouped_mm::createSelectConfigPass({target.str(), ""}));
    passes.addPass(gg::grouped_mm::createTilePass());
    passes.addPass(createMaskPass());
    if (elide)
      passes.addPass(createElidePaddingPass());
    passes.addPass(createSchedulePass());
    EXPECT_TRUE(succeeded(passes.run(*module)));
    kernel = collect<KernelOp>(*module).front();
    config = kernel.getChoices();
  }

  /// The tiles of each block.
  std::vector<std::vector<Tile>> run(const Launch &launch) {
    std::vector<std::vector<Tile>> blocks;
    for (int block = 0; block < launch.blocks; ++block) {
      Warp warp(launch, config.target->warpLanes, block);
      warp.run(*kernel.getBody(), {});
      blocks.push_back(warp.tiles);
    }
    return blocks;
  }

  int64_t rowsMultiplied(const Launch &launch) {
    int64_t rows = 0;
    for (const std::vector<Tile> &block : run(launch))
      for (const Tile &tile : block)
        rows += tile.n == 0 ? tile.width : 0;
    return rows;
  }

  gg::Config config;

private:
  MLIRContext context{MLIRContext::Threading::DISABLED};
  OwningOpRef<ModuleOp> module;
  KernelOp kernel;
};

Launch launchOf(std::vector<int64_t> counts, int64_t rows, int blocks) {
  std::partial_sum(counts.begin(), counts.end(), counts.begin());
  return {counts, std::max(rows, counts.back()), blocks};
}

Launch randomLaunch(std::mt19937 &random, size_t groups) {
  std::vector<int64_t> counts(groups);
  for (int64_t &count : counts)
    count = random() % 3 == 0 ? 0 : int64_t(random() % (random() % 16 == 0 ? 3000 : 300));
  return launchOf(counts, 0, 2 + 2 * int(random() % 9));
}

TEST(Schedule, SpareRowsAndPaddingCostLittle) {
  const Launch launch = launchOf({299, 254, 158, 278, 167, 343, 263, 286}, 17408, 8);
  for (const gg::Target &target : gg::allTargets()) {
    if (target.backend == gg::Backend::CPU)
      continue; // Its loops end where the rows do, whatever a tile's width.
    const int64_t rows = Schedule(target.name, false, 8, "").rowsMultiplied(launch);
    EXPECT_GE(rows, 2048) << target.name.str();
    EXPECT_LE(rows, 2048 + 2048 / 10) << target.name.str();
  }
  EXPECT_EQ(Schedule("sm_90a", false, 8, "").rowsMultiplied(launch), 2096);
  EXPECT_EQ(Schedule("sm_90a", false, 8, "", /*elide=*/false).rowsMultiplied(launch), 3328);
}

void expectEveryRowOnce(Schedule &schedule, const Launch &launch) {
  std::map<int64_t, std::vector<int>> visits;
  for (const std::vector<Tile> &block : schedule.run(launch)) {
    for (const Tile &tile : block) {
      ASSERT_GE(tile.m, tile.group == 0 ? 0 : launch.offsets[tile.group - 1]);
      ASSERT_LE(tile.end, std::min(launch.offsets[tile.group], tile.m + tile.width));
      ASSERT_LT(tile.m, tile.end);
      ASSERT_LE(tile.width, schedule.config.tile[0]);
      ASSERT_EQ(tile.width % schedule.config.widthStep, 0);
      visits[tile.n].resize(launch.rows);
      for (int64_t row = tile.m; row < tile.end; ++row)
        ++visits[tile.n][row];
    }
  }
  for (int n = 0; n < kFeatures; n += schedule.config.tile[1])
    EXPECT_EQ(visits[n], std::vector<int>(launch.rows, 1));
}

TEST(Schedule, EveryRowIsInOneTileOfItsGroup) {
  std::mt19937 random(1);
  for (const char *target : {"cpu", "sm_90a", "gfx942"}) {
    for (const std::string split : {"fixed", "even", "equal"}) {
      for (const char *order : {"rounds = 1, last_parts = 1", "rounds = 4, last_parts = 5"}) {
        const std::string pinned = "band = 3, split = \"" + split + "\", " + order;
        SCOPED_TRACE(target + (" " + pinned));
        const size_t groups = 1 + random() % 70;
        Schedule schedule(target, false, groups, pinned);
        expectEveryRowOnce(schedule, randomLaunch(random, groups));
      }
    }
  }
}

/// Those tiles lie on both sides of the 32 groups that a warp scans at a time.
TEST(Schedule, AnyNumberOfTilesMayBeLeftOver) {
  std::vector<int64_t> counts(35);
  llvm::copy(ArrayRef<int64_t>{700, 17, 250, 1, 530, 200}, counts.begin() + 29);
  for (const char *pinned : {"rounds = 1", "rounds = 3", "split = \"equal\""}) {
    Schedule schedule("sm_90a", false, counts.size(), pinned);
    for (const int clusters : {1, 4, 7, 13, 14, 23, 25, 29, 30, 31, 66, 130}) {
      SCOPED_TRACE(std::to_string(clusters) + " " + pinned);
      expectEveryRowOnce(schedule, launchOf(counts, 0, 2 * clusters));
    }
  }
}

TEST(Schedule, BlocksShareTheLastTiles) {
  // Three pairs of tiles are left over for twelve pairs of blocks.
  const Launch launch = launchOf({1024, 256}, 0, 24);
  for (const std::vector<Tile> &block : Schedule("sm_90a", false, 2, "").run(launch))
    EXPECT_EQ(llvm::map_to_vector(block, [](Tile tile) { return tile.width; }),
              (SmallVector<int64_t>{256, 64}));
}

TEST(Schedule, WideTilesGoFirst) {
  const auto blocks = Schedule("sm_90a", false, 4, "").run(launchOf({20, 360, 0, 500}, 0, 2));
  const auto widths = llvm::map_to_vector(blocks[0], [](Tile tile) { return tile.width; });
  EXPECT_EQ(std::vector({widths.front(), widths[6], widths.back()}),
            (std::vector<int64_t>{256, 192, 32}));
}

TEST(Schedule, RoundsVisitEveryGroupOnceEmptyOnesToo) {
  std::mt19937 random(2);
  Schedule schedule("sm_90a", true, 40, "rounds = 8");
  for (const Launch &launch :
       {randomLaunch(random, 40), launchOf(std::vector<int64_t>(40), 5, 4)}) {
    std::map<std::array<int64_t, 3>, int> visits;
    for (const std::vector<Tile> &block : schedule.run(launch)) {
      for (const Tile &tile : block) {
        EXPECT_EQ(tile.k, tile.group == 0 ? 0 : launch.offsets[tile.group - 1]);
        EXPECT_EQ(tile.end, launch.offsets[tile.group]);
        EXPECT_EQ((++visits[{tile.group, tile.m, tile.n}]), 1);
      }
    }
    EXPECT_EQ(visits.size(), size_t(40) * (kFeatures / schedule.config.tile[0]) *
                                 (kFeatures / schedule.config.tile[1]));
  }
}

/// They wait for each other at every K step, so any difference would hang the kernel.
TEST(Schedule, PairedBlocksTakeTheSameRows) {
  std::mt19937 random(3);
  const auto blocks = Schedule("sm_90a", false, 37, "cluster = 2").run(randomLaunch(random, 37));
  for (size_t first = 0; first < blocks.size(); first += 2) {
    ASSERT_FALSE(blocks[first].empty());
    ASSERT_EQ(blocks[first].size(), blocks[first + 1].size());
    for (auto [left, right] : llvm::zip(blocks[first], blocks[first + 1]))
      EXPECT_EQ(std::tie(left.group, left.m, left.end, left.width),
                std::tie(right.group, right.m, right.end, right.width));
  }
}

TEST(Schedule, BadOffsetsRunNoTile) {
  for (const std::vector<Tile> &block :
       Schedule("sm_90a", false, 3, "").run({{300, 200, 400}, 400, 2}))
    EXPECT_TRUE(block.empty());
}

} // namespace
