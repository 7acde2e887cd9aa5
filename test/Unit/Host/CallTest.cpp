//===- CallTest.cpp - ggCall on buffers of any layout ---------------------===//

#include "Scaling.h"

using namespace gg;

namespace {

using AnyLayout = WithFolder;

Status call(const GgBuffer *buffers, size_t count = 4) {
  ggCall(anyLayoutIr().c_str(), buffers, count, sizeof(Scaling::y));
  return toStatus(ggTakeFault());
}

TEST_F(AnyLayout, StridesDecideTheOrder) {
  Scaling scaling;
  scaling.w[0][0][1] = 100;
  GgBuffer buffers[4];
  std::copy_n(scaling.buffers, 4, buffers);
  ASSERT_THAT(call(buffers), succeeds());
  EXPECT_EQ(scaling.y[1], 104);

  std::swap(buffers[1].strides[1], buffers[1].strides[2]);
  ASSERT_THAT(call(buffers), succeeds());
  EXPECT_EQ(scaling.y[0], 202);
  EXPECT_EQ(scaling.y[1], 4);
}

TEST_F(AnyLayout, ABufferThatNoKernelTakesIsCopied) {
  Scaling scaling;
  float wide[16];
  std::fill(std::begin(wide), std::end(wide), -1);
  GgBuffer buffers[4];
  std::copy_n(scaling.buffers, 4, buffers);
  buffers[0] = {scaling.x + 3, 2, {2, 4}, {4, -1}};
  buffers[3] = {wide, 2, {2, 4}, {8, 2}};
  ASSERT_THAT(call(buffers), succeeds());
  EXPECT_THAT(wide,
              testing::ElementsAre(8, -1, 6, -1, 4, -1, 2, -1, 24, -1, 21, -1, 18, -1, 15, -1));
}

TEST_F(AnyLayout, WrongBuffersAreRefusedWithThePlace) {
  Scaling scaling;
  EXPECT_THAT(call(scaling.buffers + 1, 3),
              fails(GG_INVALID_ARGUMENT, "needs 4 buffers (at layer.mlir:9:8)"));
  GgBuffer buffers[4];
  std::copy_n(scaling.buffers, 4, buffers);
  buffers[1].rank = 2;
  EXPECT_THAT(call(buffers), fails(GG_INVALID_ARGUMENT, "buffer 1 must have 3 sizes"));
}

} // namespace
