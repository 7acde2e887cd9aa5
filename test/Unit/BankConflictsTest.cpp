//===- BankConflictsTest.cpp - The model of LDS, and the swizzle under it -===//

#include "BankConflicts.h"
#include "GeneratedKernel.h"

#include "gg/Target/Target.h"

#include <gtest/gtest.h>

namespace {

int64_t extraCycles(const char *name, int bytes, int stride) {
  const gg::Target &target = *gg::findTarget(name);
  BankConflicts conflicts(target);
  for (int lane = 0; lane < target.warpLanes; ++lane)
    conflicts.observe({0, lane, uint32_t(lane * stride), bytes, false});
  return conflicts.count(false).extra;
}

/// The figures for 16 bytes are those of an MI300X's counters, from the source in docs/amd.md.
TEST(BankConflicts, StridedReadsCostWhatWasMeasured) {
  EXPECT_EQ(extraCycles("gfx942", 16, 16), 0);
  EXPECT_EQ(extraCycles("gfx942", 16, 32), 8);
  EXPECT_EQ(extraCycles("gfx942", 16, 64), 24);
  EXPECT_EQ(extraCycles("gfx942", 16, 128), 56);
  EXPECT_EQ(extraCycles("gfx942", 8, 128), 60);
  EXPECT_EQ(extraCycles("gfx942", 4, 128), 62);
  EXPECT_EQ(extraCycles("gfx942", 16, 0), 0);
}

/// One operand keeps its order on the way to LDS, and the other is turned.
TEST(BankConflicts, AmdKernelsHaveNone) {
  for (const char *target : {"gfx942", "gfx950", "gfx1100", "gfx1201"})
    for (const std::string rows : {"8", "2048"}) {
      const std::string function = R"(
        func.func @product(%x: tensor<?x128xbf16>, %w: tensor<2x128x256xbf16>, %o: tensor<2xi32>)
            -> tensor<?x256xbf16> {
          %y = grouped_mm.matmul %x, %w offsets %o : tensor<2xi32> {expected_rows = )" +
                                   rows + R"(}
              : tensor<?x128xbf16>, tensor<2x128x256xbf16> -> tensor<?x256xbf16>
          return %y : tensor<?x256xbf16>
        })";
      llvm::Expected<GeneratedKernel> kernel = GeneratedKernel::compile({function, ""}, target);
      ASSERT_TRUE(bool(kernel)) << toString(kernel.takeError());
      BankConflicts conflicts(*gg::findTarget(target));
      auto observe = [&](const gg::emulator::SharedAccess &access) { conflicts.observe(access); };
      ASSERT_EQ(kernel->run({{128, 20}, nullptr, {0, 0, observe}}), "");
      for (const bool writes : {false, true}) {
        EXPECT_GT(conflicts.count(writes).phases, 0);
        EXPECT_EQ(conflicts.count(writes).extra, 0) << target << ", " << rows << " rows";
      }
    }
}

} // namespace
