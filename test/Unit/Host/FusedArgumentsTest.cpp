//===- FusedArgumentsTest.cpp - Scales, FP4, tables and several results ---===//

#include "Plans.h"

using namespace gg;
using Access = BufferPlan::Access;
using Rule = OffsetsPlan::Rule;

namespace {

class FusedArguments : public testing::Test {
protected:
  enum { Scale, Data, Offsets, Rows, Table, Second };

  FusedArguments() {
    const Extent g{2, "G"}, m{-1, "M"}, k{-1, "K"}, any{-1, "_"};
    plan.target = "cpu";
    // The scale comes first, before the buffer that gives its symbols their lengths.
    plan.buffers = {{"lhs_scale", "f8E8M0FNU", Access::Read, {m, {-1, "K", 32}}, 1},
                    {"lhs", "f4E2M1FN", Access::Read, {m, k}, 1},
                    {"offsets", "i32", Access::Read, {g}, 0, 4},
                    {"lhs_rows", "i8", Access::Read, {any}, 0},
                    {"result", "f32", Access::Write, {g, m, any}, 2, 16},
                    {"result1", "f32", Access::ReadWrite, {any}, 0, 4}};
    plan.buffers[Table].separate = true;
    plan.offsets = {Offsets, Rule::Cover, "K", 32};
    plan.arguments = {{ArgumentPlan::Kind::Address, 0, Table}};
    plan.argumentBytes = 8;
  }

  Status launch() const {
    GgKernel kernel(plan,
                    makeCpuExecutable([](const void *, int32_t, int32_t, void *) {}, nullptr));
    return kernel.launch(buffers.data(), buffers.size(), {}, nullptr);
  }
  void expectRefusal(const std::string &words) const {
    EXPECT_THAT(launch(), fails(GG_INVALID_ARGUMENT, words));
  }

  LaunchPlan plan;
  alignas(16) char memory[64] = {};
  int32_t ends[2] = {32, 70};
  void *table[2] = {memory + 16, memory + 32};
  std::vector<GgBuffer> buffers = {packed(memory + 1, {5, 3}),
                                   packed(memory + 3, {5, 70}),
                                   packed(ends, {2}),
                                   packed(memory + 5, {9}),
                                   {static_cast<void *>(table), 3, {2, 5, 4}, {-1, 4, 1}},
                                   packed(memory + 48, {3})};
};

TEST_F(FusedArguments, OnesThatFitAreTaken) { EXPECT_THAT(launch(), succeeds()); }

TEST_F(FusedArguments, AWrongScaleIsToldItsShape) {
  buffers[Scale].sizes[1] = 2;
  expectRefusal("lhs_scale: dimension 1 (ceil(K / 32)) is 2, but in lhs K is 70; the expected "
                "shape is [M, 3], in elements of f8E8M0FNU");
  buffers[Scale].rank = 1;
  buffers[Data].rank = 7;
  expectRefusal("the expected shape is [M, ceil(K / 32)]");
}

TEST_F(FusedArguments, AShapeInBytesIsToldItsShape) {
  plan.buffers[Data].shape[1].size = 70;
  buffers[Data].sizes[1] = 35;
  expectRefusal("the expected shape is [5, 70], in elements of f4E2M1FN");
}

TEST_F(FusedArguments, PairsOfFP4AreNotSplit) {
  buffers[Data].strides[0] = 71;
  expectRefusal("is 71 elements, but must be even");
  buffers[Data].sizes[1] = 69;
  expectRefusal("(K) is 69, but must be even");
}

TEST_F(FusedArguments, StridesOfFP4AreAlignedInBytes) {
  plan.buffers[Data].alignment = 16;
  buffers[Data].data = memory;
  buffers[Data].strides[0] = 80;
  expectRefusal("not a multiple of 16 bytes");
  buffers[Data].strides[0] = 96;
  EXPECT_THAT(launch(), succeeds());
}

TEST_F(FusedArguments, TheEntriesOfATableAreChecked) {
  table[1] = nullptr;
  expectRefusal("result: the address of group 1 is null");
  table[1] = memory + 4;
  expectRefusal("of group 1 is not aligned to 16 bytes");
  table[1] = table[0];
  expectRefusal("group 1 may not have the address of an earlier one");
  buffers[Table].data = memory + 4;
  expectRefusal("the address is not aligned to 8 bytes");
}

TEST_F(FusedArguments, NoResultMayOverlap) {
  buffers[Rows].data = buffers[Second].data;
  expectRefusal("result1: it is written, so it may not overlap lhs_rows");
  buffers[Table].sizes[2] = 8;
  expectRefusal("overlap itself");
}

TEST_F(FusedArguments, OffsetsMayNotSplitABlock) {
  ends[0] = 40;
  EXPECT_THAT(launch(), fails(GG_INVALID_OFFSETS,
                              "offset 40 of group 0 splits a block of scales: it must be a "
                              "multiple of 32, or equal the extent 70"));
  ends[0] = 70;
  EXPECT_THAT(launch(), succeeds());
}

TEST(Offsets, TheLastMayBeAnExtentThatIsNotKnown) {
  const int64_t sound[] = {128, 130, 130}, split[] = {128, 130, 256};
  EXPECT_FALSE(findFault(sound, 3, -1, Rule::ZeroTail, 128));
  EXPECT_TRUE(findFault(sound, 3, 131, Rule::ZeroTail, 128));
  EXPECT_THAT(
      describe(findFault(split, 3, -1, Rule::ZeroTail, 128).value_or(FaultRecord{})),
      testing::HasSubstr("130 of group 1 splits a block of scales: it must be a multiple of 128"));
}

} // namespace
