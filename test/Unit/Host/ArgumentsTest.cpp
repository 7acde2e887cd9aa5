//===- ArgumentsTest.cpp - Buffers against a plan -------------------------===//

#include "Plans.h"

using namespace gg;

namespace {

ForwardArguments seen;
int launches = 0;

class Arguments : public testing::Test {
protected:
  Status launch(const ForwardBuffers &given) const {
    auto record = [](const void *block, int32_t worker, int32_t, void *) {
      if (worker == 0) {
        std::memcpy(&seen, block, sizeof(seen));
        ++launches;
      }
    };
    launches = 0;
    GgKernel kernel(plan, makeCpuExecutable(record, nullptr));
    return given.launch(kernel);
  }

  void expectRefusal(void (*spoil)(ForwardBuffers &), const std::string &words) const {
    ForwardBuffers spoilt;
    spoil(spoilt);
    EXPECT_THAT(launch(spoilt), fails(GG_INVALID_ARGUMENT, words));
    EXPECT_EQ(launches, 0);
  }

  LaunchPlan plan = forwardPlan("cpu");
};

TEST_F(Arguments, FillTheBlock) {
  ForwardBuffers buffers;
  buffers.lhs.strides[0] = int64_t(1) << 33;
  ASSERT_THAT(launch(buffers), succeeds());
  EXPECT_EQ(seen.lhs, buffers.lhs.data);
  EXPECT_EQ(seen.lhsStride, int64_t(1) << 33);
  EXPECT_EQ(seen.rows, 10);
}

TEST_F(Arguments, TheStrideOfASingleRowIsReplaced) {
  ForwardBuffers buffers(1);
  buffers.lhs.strides[0] = -7;
  ASSERT_THAT(launch(buffers), succeeds());
  EXPECT_EQ(seen.lhsStride, 64);
}

TEST_F(Arguments, EmptyBuffersNeedNoAddressAndInputsMayBeBroadcast) {
  ForwardBuffers buffers(0);
  buffers.lhs.data = buffers.result.data = nullptr;
  buffers.rhs.strides[0] = 0;
  EXPECT_THAT(launch(buffers), succeeds());
}

TEST_F(Arguments, WrongShapesAreRefused) {
  expectRefusal([](auto &b) { b.lhs.rank = 9; }, "lhs: the rank is 9");
  expectRefusal([](auto &b) { b.rhs.sizes[2] = 16; }, "is 16, but the kernel was compiled for 32");
  expectRefusal([](auto &b) { b.result.sizes[0] = 9; }, "(M) is 9, but in lhs it is 10");
  expectRefusal([](auto &b) { b.lhs.sizes[0] = -1; }, "not between 0 and the limit");
  expectRefusal([](auto &b) { b.lhs.sizes[0] = kMaxExtent + 1; }, "the limit of 1073741824");
  expectRefusal([](auto &b) { b.rhs.sizes[0] = kMaxGroups + 1; }, "the limit of 16777216");
}

TEST_F(Arguments, WrongLayoutsAreRefused) {
  expectRefusal([](auto &b) { b.lhs.data = nullptr; }, "lhs: the address is null");
  expectRefusal([](auto &b) { b.lhs.data = b.memory + 2; }, "not aligned to 16 bytes");
  expectRefusal([](auto &b) { b.lhs.strides[1] = 2; }, "needs it to be contiguous");
  expectRefusal([](auto &b) { b.lhs.strides[0] = 65; }, "not a multiple of 16 bytes");
  expectRefusal([](auto &b) { b.lhs.strides[0] = -64; }, "may not be negative");
  expectRefusal([](auto &b) { b.lhs.strides[0] = int64_t(1) << 40; }, "past the kernel's limit");
  expectRefusal([](auto &b) { b.rhs.strides[0] = INT64_MAX; }, "past any address");
  expectRefusal([](auto &b) { b.result.strides[0] = 16; }, "overlap itself");
  expectRefusal([](auto &b) { b.result.data = b.lhs.data; }, "may not overlap lhs");
}

TEST_F(Arguments, AWrongNumberOfBuffersIsRefused) {
  GgKernel kernel(plan, makeCpuExecutable(nullptr, nullptr));
  const ForwardBuffers buffers;
  EXPECT_THAT(kernel.launch(&buffers.lhs, 1, {}, nullptr),
              fails(GG_INVALID_ARGUMENT, "4 buffers (lhs, rhs, offsets, result), but was given 1"));
  EXPECT_THAT(kernel.launch(nullptr, 4, {}, nullptr), fails(GG_INVALID_ARGUMENT, "was given 0"));
}

TEST_F(Arguments, OffsetsThatTheHostCanSeeFailAtOnce) {
  ForwardBuffers buffers;
  buffers.ends[1] = 8;
  EXPECT_THAT(launch(buffers), fails(GG_INVALID_OFFSETS, "2 rows [8, 10) belong to no group"));
  EXPECT_EQ(launches, 0);
  plan.offsets->rule = OffsetsPlan::Rule::ZeroTail;
  EXPECT_THAT(launch(buffers), succeeds());
}

TEST_F(Arguments, NoGroupsCoverNoRows) {
  plan.buffers[1].shape[0].size = plan.buffers[2].shape[0].size = -1;
  ForwardBuffers buffers;
  buffers.rhs.sizes[0] = buffers.offsets.sizes[0] = 0;
  EXPECT_THAT(launch(buffers), fails(GG_INVALID_OFFSETS, "there are no groups"));
  plan.offsets->rule = OffsetsPlan::Rule::ZeroTail;
  EXPECT_THAT(launch(buffers), succeeds());
  EXPECT_EQ(launches, 1) << "the tail must be zeroed";
}

} // namespace
