//===- OperationsTest.cpp - The typed calls, and whole programs -----------===//

#include "Scaling.h"
#include "gg/Operation.h"

#include <cstring>

using namespace gg;
using testing::ElementsAre;

namespace {

using Operations = WithFolder;

Operation::Tensors describe(const Scaling &data) {
  return {packed(data.x, GG_F32, {2, 4}), packed(data.w, GG_F32, {2, 4, 4}),
          packed(data.ends, GG_I32, {2})};
}

Status runProduct(const Operation::Tensors &tensors, void *out, GgProductOptions options = {}) {
  Result<Operation> product = Operation::product(tensors, options);
  GG_TRY(product.status());
  std::vector<void *> addresses(GG_PRODUCT_TENSORS);
  for (size_t index = 0; index < tensors.size(); ++index)
    addresses[index] = tensors[index].data;
  addresses[GG_PRODUCT_OUT] = out;
  return product->run(addresses);
}

TEST_F(Operations, AProductDescribesItsResult) {
  Scaling data;
  Result<Operation> product = Operation::product(describe(data));
  ASSERT_THAT(product.status(), succeeds());
  const GgTensor out = product->tensor(GG_PRODUCT_OUT);
  EXPECT_EQ(out.type, GG_F32);
  EXPECT_THAT(out.sizes, ElementsAre(2, 4, 0, 0));
  EXPECT_EQ(product->tensorBytes(GG_PRODUCT_OUT), sizeof(data.y));
  EXPECT_EQ(product->workspaceBytes(), 0U);
  EXPECT_THAT(runProduct(describe(data), data.y), succeeds());
  EXPECT_TRUE(data.isRight());
}

TEST_F(Operations, AnyStridesAndAnOverlappingResultGoThroughTheWorkspace) {
  Scaling data;
  float spread[16];
  for (size_t index = 0; index < 16; ++index)
    spread[index] = index % 2 ? NAN : data.x[index / 2];
  Operation::Tensors tensors = describe(data);
  tensors[GG_PRODUCT_A] = {spread, GG_F32, 2, {2, 4}, {8, 2}};
  EXPECT_THAT(runProduct(tensors, data.y), succeeds());
  EXPECT_TRUE(data.isRight());

  tensors = describe(data);
  tensors.resize(GG_PRODUCT_TENSORS);
  tensors[GG_PRODUCT_OUT] = packed(data.w[1][2], GG_F32, {2, 4});
  EXPECT_THAT(runProduct(tensors, data.w[1][2]), succeeds());
  EXPECT_THAT(data.w[1][3], ElementsAre(15, 18, 21, 24));
}

TEST_F(Operations, QuantizedWeightsComeFromQuantize) {
  Scaling data;
  Result<Operation> quantize =
      Operation::quantize({describe(data)[GG_PRODUCT_B]}, {0, {}, {"mxfp4", 0, 0}, 0});
  ASSERT_THAT(quantize.status(), succeeds());
  alignas(16) unsigned char codes[128], scales[8];
  ASSERT_LE(quantize->tensorBytes(GG_QUANTIZE_DATA), sizeof(codes));
  ASSERT_THAT(quantize->run({data.w, nullptr, codes, scales, nullptr}), succeeds());

  Operation::Tensors tensors = describe(data);
  tensors.resize(GG_PRODUCT_B_SCALE + 1);
  (tensors[GG_PRODUCT_B] = quantize->tensor(GG_QUANTIZE_DATA)).data = codes;
  (tensors[GG_PRODUCT_B_SCALE] = quantize->tensor(GG_QUANTIZE_SCALE)).data = scales;
  GgProductOptions options = {};
  options.b = {"mxfp4", 0, 1};
  EXPECT_THAT(runProduct(tensors, data.y, options), succeeds());
  EXPECT_TRUE(data.isRight());
}

TEST_F(Operations, ABlockTakesTheDerivativeOfAnActivationInIr) {
  float x = 3, weight = 2, one = 1, slope = 5, y = 0, dx = 0;
  int32_t id = 0;
  Operation::Tensors tensors(GG_MOE_Y);
  tensors[GG_MOE_X] = packed(&x, GG_F32, {1, 1});
  tensors[GG_MOE_WEIGHTS] = packed(&weight, GG_F32, {1, 1});
  tensors[GG_MOE_IDS] = packed(&id, GG_I32, {1, 1});
  tensors[GG_MOE_UP] = tensors[GG_MOE_DOWN] = packed(&one, GG_F32, {1, 1, 1});
  tensors[GG_MOE_PARAMETERS] = packed(&slope, GG_F32, {1});
  GgMoeOptions options = {};
  options.gradients = 1 << GG_MOE_X;
  options.activation = R"(func.func @activation(%h: f32, %slope: f32) -> f32 {
    %square = arith.mulf %h, %h : f32
    %y = arith.mulf %square, %slope : f32
    return %y : f32
  })";
  alignas(16) char results[GG_MOE_TENSORS][16];
  auto run = [&](Result<Operation> operation, size_t result, float &value) -> Status {
    GG_TRY(operation.status());
    std::vector<void *> addresses;
    for (size_t index = 0; index < operation->tensorCount(); ++index) {
      if (index == tensors.size())
        tensors.emplace_back(operation->tensor(index)).data = results[index];
      addresses.push_back(tensors[index].data);
    }
    GG_TRY(operation->run(addresses));
    std::memcpy(&value, results[result], sizeof(value));
    return {};
  };
  ASSERT_THAT(run(Operation::moe(tensors, options), GG_MOE_Y, y), succeeds());
  EXPECT_EQ(y, 2 * 5 * 9);
  tensors[GG_MOE_Y].data = &one;
  ASSERT_THAT(run(Operation::moeBackward(tensors, options), GG_MOE_GRADIENTS + GG_MOE_X, dx),
              succeeds());
  EXPECT_EQ(dx, 2 * 5 * 6);
}

TEST_F(Operations, BadDescriptionsAreNamed) {
  const Scaling data;
  auto changed = [&](auto change, GgProductOptions options = {}) {
    Operation::Tensors tensors = describe(data);
    change(tensors);
    return Operation::product(tensors, options).status();
  };
  auto refused = [](const char *words) { return fails(GG_INVALID_ARGUMENT, words); };
  EXPECT_THAT(changed([](auto &t) { t.pop_back(); }), refused("offs is needed"));
  EXPECT_THAT(changed([](auto &t) { t.resize(99); }), refused("10 tensors at most"));
  EXPECT_THAT(changed([](auto &t) { t[0].rank = 9; }), refused("a: its rank"));
  EXPECT_THAT(changed([](auto &t) { t[0].rank = 1; }), refused("mat_a must be 2-D or 3-D"));
  EXPECT_THAT(changed([](auto &t) { t[0].type = 77; }), refused("a: its type"));
  EXPECT_THAT(changed([](auto &t) { t[1].type = GG_F16; }),
              refused("mat_a is float32 but mat_b is float16"));
  EXPECT_THAT(changed([](auto &t) { t[1].sizes[1] = 3; }), refused("K is both 4 and 3"));
  EXPECT_THAT(changed([](auto &t) { t[0].sizes[0] = -1; }), refused("mat_a has a dimension of -1"));
  EXPECT_THAT(changed([](auto &t) { t[0].strides[0] = -4; }), refused("a: a stride"));
  GgProductOptions options = {};
  options.b.name = "fp7";
  EXPECT_THAT(changed([](auto &) {}, options), refused("no format 'fp7'"));
  options.b.name = "mxfp4";
  EXPECT_THAT(changed([](auto &) {}, options), refused("mat_b: mxfp4 data must be uint8"));
  options = {};
  options.tuning.config = "} func.func";
  EXPECT_THAT(changed([](auto &) {}, options), refused("config must be a dictionary"));
  EXPECT_EQ(ggPlanMoe(nullptr, 3, nullptr, {}, nullptr), GG_INVALID_ARGUMENT);
  EXPECT_EQ(ggRun(nullptr, nullptr, 0, nullptr, 0, nullptr), GG_INVALID_ARGUMENT);
}

TEST_F(Operations, AProgramTakesAWorkspaceOrFindsItsOwn) {
  Result<Kernel> kernel = Kernel::compile(R"(
    !x = tensor<?x4xf32>
    func.func @twice(%x: !x, %w: tensor<2x4x4xf32>, %ends: tensor<2xi32>) -> !x {
      %h = grouped_mm.matmul %x, %w offsets %ends : tensor<2xi32> : !x, tensor<2x4x4xf32> -> !x
      %y = grouped_mm.matmul %h, %w offsets %ends : tensor<2xi32> : !x, tensor<2x4x4xf32> -> !x
      return %y : !x
    })",
                                          {"cpu", ""});
  ASSERT_THAT(kernel.status(), succeeds());
  Scaling own, given;
  EXPECT_THAT(kernel->launch(own.buffers, 4), succeeds());
  EXPECT_THAT(own.y, ElementsAre(4, 8, 12, 16, 45, 54, 63, 72));

  Result<Operation> bound = Operation::of(*kernel, {given.buffers, given.buffers + 4});
  alignas(16) float workspace[64] = {};
  ASSERT_EQ(bound->workspaceBytes(), sizeof(workspace));
  EXPECT_THAT(bound->run({given.x, given.w, given.ends, given.y}, workspace), succeeds());
  EXPECT_THAT(given.y, testing::ElementsAreArray(own.y));
  EXPECT_EQ(workspace[7], 24);
}

} // namespace
