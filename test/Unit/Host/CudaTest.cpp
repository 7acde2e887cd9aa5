//===- CudaTest.cpp - The CUDA launcher, against cuda.h and a mock --------===//

#include "Mocks/Cuda.h"
#include "Abi.h"
#include "CudaDriver.h"
#include "Plans.h"
#include "Scaling.h"
#include "gg/Runtime/Faults.h"
#include "gg/Runtime/Gpu.h"

#include <fstream>
#include <set>
#include <thread>

using namespace gg;
using testing::ElementsAre;

namespace {

#define GG_CHECK_CONSTANT(name, value, original) static_assert(cuda::name == (original));
GG_CUDA_CONSTANTS(GG_CHECK_CONSTANT)
#define GG_CHECK_FUNCTION(name, parameters)                                                        \
  static_assert(sameAbi(decltype(cuda::Driver::name)(), &::name));
GG_CUDA_FUNCTIONS(GG_CHECK_FUNCTION)
GG_CUDA_LATER_FUNCTIONS(GG_CHECK_FUNCTION)
static_assert(offsetof(cuda::Resource, multiprocessors) == offsetof(CUdevResource, sm.smCount));
static_assert(sizeof(cuda::LaunchAttribute) == sizeof(CUlaunchAttribute));

constexpr GgDevice kFirst = {GG_DEVICE_CUDA, 0}, kSecond = {GG_DEVICE_CUDA, 1};
constexpr char kPtx[] = ".entry forward";
constexpr int kLhsMap = 128, kRhsMap = 256;

class Cuda : public testing::Test {
protected:
  Cuda() {
    plan.clusterBlocks = 2;
    plan.sharedBytes = 200 << 10;
    plan.dependentLaunch = true;
    plan.arguments.push_back({ArgumentPlan::Kind::TensorMap, kLhsMap, 0, 0, 64, 16, true});
    plan.arguments.push_back({ArgumentPlan::Kind::TensorMap, kRhsMap, 1, 0, 32, 64, false});
    plan.argumentBytes = 384;
    driver = {};
    driver.argumentBytes = plan.argumentBytes;
  }

  GgKernel load() const { return loadKernel(plan, emptyElf(EM_CUDA), kPtx); }

  template <typename T = ForwardArguments>
  T lastArguments(int offset = 0) const {
    T value;
    std::memcpy(&value, driver.launches.back().arguments.data() + offset, sizeof(value));
    return value;
  }

  /// Launches with `context` current.
  Status launchIn(CUcontext context, GgKernel &kernel, GgDevice device = kFirst) const {
    cuCtxPushCurrent(context);
    Status status = buffers.launch(kernel, device);
    EXPECT_EQ(mock::currentContext(), context);
    cuCtxPopCurrent(&context);
    return status;
  }

  mock::Cuda &driver = mock::cuda;
  LaunchPlan plan = forwardPlan("sm_90a");
  ForwardBuffers buffers;
};

TEST_F(Cuda, LaunchesAsThePlanSaysWithoutWaiting) {
  GgKernel kernel = load();
  int stream = 0;
  ASSERT_THAT(buffers.launch(kernel, kFirst, &stream), succeeds());
  const mock::CudaLaunch &launch = driver.launches.at(0);
  EXPECT_EQ(static_cast<void *>(launch.config.hStream), &stream);
  EXPECT_EQ(launch.config.gridDimX, 128U) << "only the clusters that fit at once";
  EXPECT_EQ(launch.config.blockDimX, 128U);
  EXPECT_EQ(launch.config.sharedMemBytes, 200U << 10);
  EXPECT_EQ(launch.clusterBlocks, 2U);
  EXPECT_TRUE(launch.dependent);
  EXPECT_EQ(launch.image, "cubin");
  EXPECT_EQ(lastArguments().lhs, buffers.lhs.data);
  EXPECT_EQ(lastArguments().rows, 10);
  EXPECT_EQ(lastArguments().blocks, 128);
  EXPECT_EQ(driver.waits, 0);
  EXPECT_EQ(mock::currentContext(), nullptr);
}

TEST_F(Cuda, KeepsToTheLimitInWholeClusters) {
  GgKernel kernel = load();
  for (const auto [limit, blocks] : {std::pair{1, 2}, {7, 6}, {131, 128}, {132, 128}}) {
    ASSERT_THAT(underLimit(limit, [&] { return buffers.launch(kernel, kFirst); }), succeeds());
    EXPECT_EQ(driver.launches.back().config.gridDimX, unsigned(blocks));
    EXPECT_EQ(lastArguments().blocks, blocks);
    EXPECT_EQ(driver.launches.back().dependent, limit == 132);
  }
}

TEST_F(Cuda, FillsOnlyAGreenContextsMultiprocessors) {
  plan.blocksPerMultiprocessor = 2;
  GgKernel kernel = load();
  int green = 0;
  driver.greenStream = &green;
  ASSERT_THAT(buffers.launch(kernel, kFirst, &green), succeeds());
  EXPECT_EQ(lastArguments().blocks, 48);
  ASSERT_THAT(buffers.launch(kernel, kFirst), succeeds());
  EXPECT_EQ(lastArguments().blocks, 128);
}

/// gg-compile wrote the file, for the product of `forwardPlan`, when plans were of version 1.
TEST_F(Cuda, LaunchesAStoredPlanOfVersion1) {
  std::string text;
  std::getline(std::ifstream(GG_TEST_INPUTS "/version1.json"), text);
  ASSERT_THAT(text, testing::StartsWith("{\"format_version\":1,"));
  Result<LaunchPlan> stored = planFromJson(text);
  ASSERT_THAT(stored.status(), succeeds());
  plan = *stored;
  plan.entry = "forward";
  driver.argumentBytes = plan.argumentBytes;
  GgKernel kernel = load();
  ASSERT_THAT(buffers.launch(kernel, kFirst), succeeds());
  std::set<void *> mapped;
  for (const ArgumentPlan &argument : plan.arguments) {
    if (argument.kind != ArgumentPlan::Kind::TensorMap)
      continue;
    const auto map = lastArguments<mock::TensorMap>(argument.offset);
    EXPECT_EQ(map.swizzle, CU_TENSOR_MAP_SWIZZLE_128B);
    EXPECT_EQ(map.box[0], 64U);
    mapped.insert(map.address);
  }
  EXPECT_THAT(mapped, ElementsAre(buffers.lhs.data, buffers.rhs.data, buffers.result.data));
}

TEST_F(Cuda, OlderTargetsRunOnNewerChipsWithNoAttributes) {
  plan = forwardPlan("sm_80");
  plan.blocksPerMultiprocessor = 2;
  GgKernel kernel = load();
  ASSERT_THAT(buffers.launch(kernel, kFirst), succeeds());
  EXPECT_EQ(driver.launches.at(0).config.gridDimX, 264U);
  EXPECT_EQ(driver.launches.at(0).config.numAttrs, 0U);
}

TEST_F(Cuda, DescribesBuffersInTensorMaps) {
  GgKernel kernel = load();
  buffers.lhs.strides[0] = 72;
  ASSERT_THAT(buffers.launch(kernel, kFirst), succeeds());
  const auto ragged = lastArguments<mock::TensorMap>(kLhsMap);
  EXPECT_EQ(ragged.address, buffers.lhs.data);
  EXPECT_EQ(ragged.type, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16);
  EXPECT_EQ(ragged.swizzle, CU_TENSOR_MAP_SWIZZLE_128B);
  EXPECT_THAT(ragged.sizes, ElementsAre(64, 1 << 30, 0x7fff0000, 0x7fff0000));
  EXPECT_THAT(ragged.strides, ElementsAre(144, 144, (1ULL << 34) - 144));
  EXPECT_THAT(ragged.box, ElementsAre(64, 16, 1, 1));
  const auto plain = lastArguments<mock::TensorMap>(kRhsMap);
  EXPECT_THAT(plain.sizes, ElementsAre(32, 64, 2, 0));
  EXPECT_THAT(plain.strides, ElementsAre(64, 4096, 0));
}

TEST_F(Cuda, DescribesNarrowTypesAsBytes) {
  plan.buffers[0].type = "f4E2M1FN";
  plan.buffers[1].type = "f8E4M3FN";
  plan.arguments.back().boxColumns = 64;
  GgKernel kernel = load();
  ASSERT_THAT(buffers.launch(kernel, kFirst), succeeds());
  const auto pairs = lastArguments<mock::TensorMap>(kLhsMap);
  EXPECT_EQ(pairs.type, CU_TENSOR_MAP_DATA_TYPE_UINT8);
  EXPECT_EQ(pairs.swizzle, CU_TENSOR_MAP_SWIZZLE_32B);
  EXPECT_EQ(pairs.sizes[0], 32U);
  EXPECT_EQ(pairs.strides[0], 32U);
  EXPECT_EQ(pairs.box[0], 32U);
  const auto bytes = lastArguments<mock::TensorMap>(kRhsMap);
  EXPECT_EQ(bytes.type, CU_TENSOR_MAP_DATA_TYPE_UINT8);
  EXPECT_EQ(bytes.swizzle, CU_TENSOR_MAP_SWIZZLE_64B);
  EXPECT_THAT(bytes.strides, ElementsAre(32, 2048, 0));
}

TEST_F(Cuda, DescribesAColumnMajorBuffer) {
  plan.buffers[1].contiguousDim = 1;
  buffers.rhs = {buffers.rhs.data, 3, {2, 64, 32}, {2048, 1, 64}};
  GgKernel kernel = load();
  ASSERT_THAT(buffers.launch(kernel, kFirst), succeeds());
  EXPECT_THAT(lastArguments<mock::TensorMap>(kRhsMap).sizes, ElementsAre(64, 32, 2, 0));
  EXPECT_THAT(lastArguments<mock::TensorMap>(kRhsMap).strides, ElementsAre(128, 4096, 0));
}

TEST_F(Cuda, ReusesATensorMapOnlyForTheSameView) {
  GgKernel kernel = load();
  ASSERT_THAT(buffers.launch(kernel, kFirst), succeeds());
  driver.encodings = 0;
  ASSERT_THAT(buffers.launch(kernel, kFirst), succeeds());
  EXPECT_EQ(driver.encodings, 0);
  buffers.lhs.strides[0] = 80;
  ASSERT_THAT(buffers.launch(kernel, kFirst), succeeds());
  EXPECT_EQ(driver.encodings, 1);
  EXPECT_EQ(lastArguments<mock::TensorMap>(kLhsMap).strides[0], 160U);
}

TEST_F(Cuda, ChecksOffsetsEvenWithNoRows) {
  GgKernel kernel = load();
  ASSERT_THAT(ForwardBuffers(0).launch(kernel, kFirst), succeeds());
  ASSERT_EQ(driver.launches.size(), 1U);
  EXPECT_EQ(lastArguments<mock::TensorMap>(kLhsMap).address, nullptr);
}

/// Autograd's threads are such, and compute-sanitizer reports every call that fails.
TEST_F(Cuda, AThreadWithoutAContextMakesNoCallThatNeedsOne) {
  GgKernel kernel = load();
  ASSERT_EQ(mock::currentContext(), nullptr);
  EXPECT_FALSE(buffers.launch(kernel, kFirst).failed());
  EXPECT_EQ(driver.callsWithoutContext, 0);
}

TEST_F(Cuda, LoadsOnceInEachContext) {
  GgKernel kernel = load();
  CUcontext own = mock::createContext(0);
  for (int round = 0; round < 2; ++round) {
    ASSERT_THAT(buffers.launch(kernel, kFirst), succeeds());
    ASSERT_THAT(launchIn(own, kernel), succeeds());
    EXPECT_EQ(driver.launches.back().context, own);
    ASSERT_THAT(launchIn(own, kernel, kSecond), succeeds());
    EXPECT_NE(driver.launches.back().context, own);
  }
  EXPECT_EQ(driver.loads, 3);
}

TEST_F(Cuda, LoadsAgainInANewContextWithAnOldHandle) {
  GgKernel kernel = load();
  CUcontext context = mock::createContext(0);
  ASSERT_THAT(launchIn(context, kernel), succeeds());
  mock::destroyContext(context);
  ASSERT_EQ(mock::createContext(0), context);
  EXPECT_THAT(launchIn(context, kernel), succeeds());
  EXPECT_EQ(driver.loads, 2);
}

TEST_F(Cuda, SurvivesADeviceReset) {
  GgKernel kernel = load();
  ASSERT_THAT(buffers.launch(kernel, kFirst), succeeds());
  mock::destroyContext(driver.launches.back().context);
  EXPECT_THAT(buffers.launch(kernel, kFirst), succeeds());
  EXPECT_EQ(driver.loads, 2);
}

TEST_F(Cuda, AFirstLaunchCanBeCaptured) {
  GgKernel kernel = load();
  driver.capturing = true;
  EXPECT_THAT(launchIn(mock::createContext(0), kernel), succeeds());
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  cuThreadExchangeStreamCaptureMode(&mode);
  EXPECT_EQ(mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
}

TEST_F(Cuda, FallsBackFromACubinToPtx) {
  driver.rejectsCubins = true;
  GgKernel kernel = load();
  ASSERT_THAT(buffers.launch(kernel, kFirst), succeeds());
  EXPECT_EQ(driver.launches.back().image, kPtx);
}

TEST_F(Cuda, ReportsWhatTheDriversCompilerSaidAndTriesAgain) {
  driver.rejectsPtx = true;
  GgKernel kernel = loadKernel(plan, kPtx);
  EXPECT_THAT(buffers.launch(kernel, kFirst), fails(GG_DEVICE_FAILED, "line 3: unknown .version"));
  driver.rejectsPtx = false;
  EXPECT_THAT(buffers.launch(kernel, kFirst), succeeds());
}

TEST_F(Cuda, ReportsAFaultOnceByALaterCall) {
  for (const bool registers : {true, false}) {
    driver.registersMemory = registers;
    driver.launches.clear();
    GgKernel kernel = load();
    CUcontext context = mock::createContext(0);
    ASSERT_THAT(launchIn(context, kernel), succeeds());
    EXPECT_THAT(takeFault(), succeeds());
    *lastArguments().fault = {1, uint32_t(Fault::TooLarge), 10, 12};
    EXPECT_THAT(launchIn(context, kernel),
                fails(GG_INVALID_OFFSETS, "offset 12 of group 1 is past the extent 10"));
    EXPECT_EQ(driver.launches.size(), 1U);
    EXPECT_THAT(launchIn(context, kernel), succeeds());
  }
}

TEST_F(Cuda, AFaultStaysWithItsStream) {
  GgKernel kernel = load();
  std::vector<char> streams(600); // More than one page has records for.
  std::set<FaultRecord *> records;
  for (char &stream : streams) {
    ASSERT_THAT(buffers.launch(kernel, kFirst, &stream), succeeds());
    records.insert(lastArguments().fault);
    *lastArguments().fault = {1, uint32_t(Fault::TooLarge), 10, 1000 + (&stream - streams.data())};
  }
  EXPECT_EQ(records.size(), streams.size());
  EXPECT_THAT(buffers.launch(kernel, kSecond, &streams[7]), succeeds());
  EXPECT_THAT(buffers.launch(kernel, kFirst, &streams[7]), fails(GG_INVALID_OFFSETS, "1007"));
  EXPECT_THAT(takeFault(), testing::AllOf(fails(GG_INVALID_OFFSETS, "offset 1000"),
                                          fails(GG_INVALID_OFFSETS, "offset 1599")));
  EXPECT_THAT(takeFault(), succeeds());
}

TEST_F(Cuda, DefaultStreamsAreToldApartAsTheDriverDoes) {
  GgKernel kernel = load();
  auto recordOf = [&](CUstream stream) {
    EXPECT_THAT(buffers.launch(kernel, kFirst, stream), succeeds());
    return lastArguments().fault;
  };
  EXPECT_EQ(recordOf(nullptr), recordOf(CU_STREAM_LEGACY));
  const FaultRecord *own = recordOf(CU_STREAM_PER_THREAD);
  EXPECT_EQ(recordOf(CU_STREAM_PER_THREAD), own);
  std::thread([&] { EXPECT_NE(recordOf(CU_STREAM_PER_THREAD), own); }).join();
}

TEST_F(Cuda, TheFaultOfALaunchThatStillRunsIsPrintedAtExit) {
  auto leave = [&] {
    GgKernel kernel = load();
    ASSERT_THAT(buffers.launch(kernel, kFirst), succeeds());
    driver.queued = [&] { *lastArguments().fault = {1, uint32_t(Fault::TooLarge), 10, 12}; };
    std::exit(0);
  };
  EXPECT_EXIT(leave(), testing::ExitedWithCode(0), "no call has reported.*offset 12 of group 1");
}

TEST_F(Cuda, RefusesWhatTheDeviceCannotRun) {
  GgKernel kernel = load();
  EXPECT_THAT(buffers.launch(kernel), fails(GG_INVALID_ARGUMENT, "not on the CPU"));
  EXPECT_THAT(buffers.launch(kernel, {GG_DEVICE_CUDA, 2}),
              fails(GG_DEVICE_FAILED, "no CUDA device 2"));
  driver.capability = 100;
  EXPECT_THAT(buffers.launch(kernel, kFirst), fails(GG_INVALID_ARGUMENT, "which is sm_100"));
  driver.capability = 90;
  driver.residentClusters = 0;
  EXPECT_THAT(buffers.launch(kernel, kFirst), fails(GG_DEVICE_FAILED, "no room for a cluster"));
  plan.sharedBytes = 228 << 10;
  GgKernel greedy = load();
  EXPECT_THAT(buffers.launch(greedy, kFirst), fails(GG_INVALID_ARGUMENT, "bytes of shared memory"));
  EXPECT_TRUE(driver.launches.empty());
}

TEST_F(Cuda, ThreadsShareOneModule) {
  GgKernel kernel = load();
  std::vector<std::thread> threads(8);
  for (std::thread &thread : threads)
    thread = std::thread([&] {
      for (int launches = 0; launches < 50; ++launches)
        EXPECT_THAT(buffers.launch(kernel, kFirst), succeeds());
    });
  for (std::thread &thread : threads)
    thread.join();
  EXPECT_EQ(driver.launches.size(), 400U);
  EXPECT_EQ(driver.loads, 1);
}

using CudaCall = WithFolder;

TEST_F(CudaCall, GoesToTheThreadsDeviceAndStream) {
  mock::cuda = {};
  setenv("GG_PTXAS", "", 1);
  int stream = 0;
  ggSetCallDevice(kSecond, &stream);
  Scaling scaling;
  ggCall(scalingIr().c_str(), scaling.buffers, 4, sizeof(scaling.y));
  ASSERT_THAT(toStatus(ggTakeFault()), succeeds());
  EXPECT_THAT(mock::cuda.launches.at(0).image, testing::HasSubstr(".target sm_90a"));
  EXPECT_EQ(static_cast<void *>(mock::cuda.launches.at(0).config.hStream), &stream);

  std::fill(std::begin(scaling.y), std::end(scaling.y), 1);
  ggCall("?", scaling.buffers, 4, sizeof(scaling.y));
  EXPECT_THAT(scaling.y, testing::Each(testing::IsNan()));
  EXPECT_THAT(synchronize(kSecond), fails(GG_COMPILE_FAILED, "<ir>:1:1"));
}

TEST_F(CudaCall, WaitsOnlyToCopyABufferThatNoKernelTakes) {
  mock::cuda = {};
  setenv("GG_PTXAS", "", 1);
  ggSetCallDevice(kSecond, nullptr);
  Scaling scaling;
  GgBuffer buffers[4];
  std::copy_n(scaling.buffers, 4, buffers);
  std::swap(buffers[1].strides[1], buffers[1].strides[2]);
  ggCall(anyLayoutIr().c_str(), buffers, 4, sizeof(scaling.y));
  EXPECT_EQ(mock::cuda.waits, 0);

  // The mock runs no kernel, so the result comes back as it went.
  float wide[16] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16};
  buffers[3] = {wide, 2, {2, 4}, {8, 2}};
  ggCall(anyLayoutIr().c_str(), buffers, 4, sizeof(scaling.y));
  ASSERT_THAT(toStatus(ggTakeFault()), succeeds());
  EXPECT_EQ(mock::cuda.launches.size(), 2U);
  EXPECT_GT(mock::cuda.waits, 0);
  EXPECT_THAT(wide, testing::ElementsAre(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16));
}

TEST_F(CudaCall, EachChipGetsItsBestTarget) {
  const char *target = nullptr;
  for (const auto &[capability, best] : {std::pair{80, "sm_80"},
                                         {90, "sm_90a"},
                                         {87, "sm_80"},
                                         {103, "sm_103a"},
                                         {120, "sm_120a"},
                                         {121, "sm_121a"}}) {
    mock::cuda.capability = capability;
    EXPECT_THAT(toStatus(ggDeviceTarget(kFirst, &target)), succeeds());
    EXPECT_STREQ(target, best);
  }
  mock::cuda.capability = 75;
  EXPECT_THAT(toStatus(ggDeviceTarget(kFirst, &target)), fails(GG_DEVICE_FAILED, "sm_75"));
}

} // namespace
