//===- KnownAnswerTest.cpp - A spoiled kernel never meets a caller's buffers -===//

#include "Compiler/KnownAnswer.h"
#include "Compiler/Emulation.h"
#include "GeneratedKernel.h"
#include "gg/Compiler/Isolation.h"
#include "gg/Compiler/Warnings.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"

#include <gmock/gmock.h>

using namespace gg;
using testing::HasSubstr;

namespace {

constexpr int kRows = 5, kDepth = 128, kColumns = 16;
constexpr llvm::StringLiteral kFunction = R"(
  !x = tensor<?x128xf8E4M3FN>
  !xs = tensor<?x4xf8E8M0FNU>
  !w = tensor<1x128x16xf8E4M3FN, #grouped_mm.layout<column_major>>
  !ws = tensor<1x4x16xf8E8M0FNU>
  func.func @product(%x: !x, %xs: !xs, %w: !w, %ws: !ws, %ends: tensor<1xi32>) -> tensor<?x16xf32> {
    %a = grouped_mm.dequantize %x, %xs block [1, 32] : !x, !xs -> tensor<?x128xbf16>
    %b = grouped_mm.dequantize %w, %ws block [32, 1] : !w, !ws -> tensor<1x128x16xbf16>
    %y = grouped_mm.matmul %a, %b offsets %ends : tensor<1xi32> {expected_rows = 5}
        : tensor<?x128xbf16>, tensor<1x128x16xbf16> -> tensor<?x16xf32>
    return %y : tensor<?x16xf32>
  })";

/// Every product takes its block's neighbour's scale.
void spoilScaleByte(llvm::Module &module) {
  for (llvm::CallInst *call : callsOf(module, {"tcgen05.mma"}))
    call->setArgOperand(3, llvm::IRBuilder<>(call).CreateXor(call->getArgOperand(3), 1 << 4));
}

void spoilBoth(llvm::Module &module) {
  spoilScaleByte(module);
  for (llvm::CallInst *call : callsOf(module, {"nvvm.mma"}))
    call->setArgOperand(0, call->getArgOperand(1));
}

void spoilNothing(llvm::Module &) {}

template <void (*Spoil)(llvm::Module &)>
Result<std::unique_ptr<Executable>> load(const CompileRequest &request, const LaunchPlan &plan,
                                         Artifact &) {
  llvm::LLVMContext context;
  const auto module = generateModule(request.source, plan.target, context);
  Spoil(*module);
  Result<std::unique_ptr<Executable>> code = Status();
  GG_TRY(isolate(LlvmAccess::Shared, [&] {
    return code = loadEmulated(*compileEmulated(*module, plan), plan), Status();
  }));
  return code;
}

/// Only the first block of k has tokens, and only there is their scale 1.
Result<std::vector<float>> multiplyOnes(Loader load) {
  setenv("GG_CHECK_KERNELS", "1", 1);
  setenv("GG_CACHE_MAX_MB", "0", 1);
  const CompileRequest request = {{kFunction, ""}, *targetNamed("sm_100a"), {}, Output::Emulated};
  Artifact artifact = *compile(request);
  const LaunchPlan plan = *planFromJson(artifact.plan);
  const GgKernel kernel(plan,
                        withKnownAnswer(std::move(*load(request, plan, artifact)), request, load));

  constexpr uint8_t kOne = 0x38, kScaleOfOne = 127;
  std::vector<uint8_t> x(size_t(kRows) * kDepth), xs(size_t(kRows) * 4, kScaleOfOne + 1),
      w(size_t(kDepth) * kColumns, kOne), ws(size_t(4) * kColumns, kScaleOfOne);
  for (int row = 0; row < kRows; ++row)
    std::fill_n(&x[size_t(row) * kDepth], 32, kOne), xs[size_t(row) * 4] = kScaleOfOne;
  std::vector<float> y(size_t(kRows) * kColumns);
  int32_t end = kRows;
  const GgBuffer buffers[] = {{x.data(), 2, {kRows, kDepth}, {kDepth, 1}},
                              {xs.data(), 2, {kRows, 4}, {4, 1}},
                              {w.data(), 3, {1, kDepth, kColumns}, {0, 1, kDepth}},
                              {ws.data(), 3, {1, 4, kColumns}, {0, kColumns, 1}},
                              {&end, 1, {1}, {1}},
                              {y.data(), 2, {kRows, kColumns}, {kColumns, 1}}};
  for (int call = 0; call < 2; ++call)
    GG_TRY(kernel.launch(buffers, std::size(buffers), {GG_DEVICE_CPU, 0}, nullptr));
  return y;
}

/// One test, because a process warns only once.
TEST(KnownAnswer, AWrongScaleByteGivesWayToMmaSyncWithOneWarning) {
  EXPECT_THAT(*multiplyOnes(load<spoilNothing>), testing::Each(32));
  EXPECT_EQ(takeWarning(), std::nullopt);

  EXPECT_THAT(*multiplyOnes(load<spoilScaleByte>), testing::Each(32));
  EXPECT_THAT(takeWarning(), testing::Optional(testing::ContainsRegex("wrong results.*mma.sync")));

  EXPECT_THAT(multiplyOnes(load<spoilBoth>).status().message, HasSubstr("Please report this"));
  EXPECT_EQ(takeWarning(), std::nullopt);
}

} // namespace
