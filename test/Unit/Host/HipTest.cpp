//===- HipTest.cpp - The HIP launcher, against HIP's headers and a mock ---===//

#include "Mocks/Hip.h"
#include "Abi.h"
#include "HipDriver.h"
#include "Plans.h"
#include "gg/Operation.h"
#include "gg/Runtime/Faults.h"
#include "gg/Runtime/Gpu.h"

using namespace gg;

#define GG_CHECK_CONSTANT(name, value, original) static_assert(hip::name == (original));
GG_HIP_CONSTANTS(GG_CHECK_CONSTANT)
#define GG_CHECK_FUNCTION(name, parameters)                                                        \
  static_assert(sameAbi(decltype(hip::Driver::name)(), name));
namespace c_functions {
// The header overloads this one for C++.
constexpr hipError_t (*hipMallocAsync)(void **, size_t, hipStream_t) = ::hipMallocAsync;
GG_HIP_FUNCTIONS(GG_CHECK_FUNCTION)
} // namespace c_functions
static_assert(offsetof(hip::DeviceProperties, architecture) ==
              offsetof(hipDeviceProp_tR0600, gcnArchName));

namespace {

constexpr GgDevice kFirst = {GG_DEVICE_HIP, 0}, kSecond = {GG_DEVICE_HIP, 1};

class Hip : public testing::Test {
protected:
  Hip() {
    plan.sharedBytes = 32 << 10;
    plan.blocksPerMultiprocessor = 2;
    driver = {};
    driver.argumentBytes = plan.argumentBytes;
  }

  GgKernel load() const { return loadKernel(plan, emptyElf(EM_AMDGPU)); }
  const ForwardArguments &lastArguments() const {
    return *reinterpret_cast<const ForwardArguments *>(driver.launches.back().arguments.data());
  }

  mock::Hip &driver = mock::hip;
  LaunchPlan plan = forwardPlan("gfx942");
  ForwardBuffers buffers;
};

TEST_F(Hip, LaunchesAsThePlanSaysWithoutWaiting) {
  GgKernel kernel = load();
  int stream = 0;
  ASSERT_THAT(buffers.launch(kernel, kFirst, &stream), succeeds());
  const mock::HipLaunch &launch = driver.launches.at(0);
  EXPECT_EQ(static_cast<void *>(launch.stream), &stream);
  EXPECT_EQ(launch.blocks, 608U);
  EXPECT_EQ(launch.threads, 128U);
  EXPECT_EQ(launch.sharedBytes, 0U) << "the hsaco declares its own";
  EXPECT_EQ(lastArguments().lhs, buffers.lhs.data);
  EXPECT_EQ(lastArguments().blocks, 608);
  EXPECT_EQ(driver.waits, 0);
}

TEST_F(Hip, KeepsToTheLimit) {
  GgKernel kernel = load();
  ASSERT_THAT(underLimit(100, [&] { return buffers.launch(kernel, kFirst); }), succeeds());
  EXPECT_EQ(driver.launches.at(0).blocks, 100U);
  EXPECT_EQ(lastArguments().blocks, 100);
}

TEST_F(Hip, LoadsOnceOnEachDeviceAndRestoresTheCurrentOne) {
  GgKernel kernel = load();
  for (const GgDevice device : {kSecond, kFirst, kSecond}) {
    ASSERT_THAT(buffers.launch(kernel, device), succeeds());
    EXPECT_EQ(driver.launches.back().device, device.index);
  }
  int current = -1;
  ASSERT_EQ(hipGetDevice(&current), hipSuccess);
  EXPECT_EQ(current, 0);
  EXPECT_EQ(driver.loads, 2);
}

TEST_F(Hip, AFirstLaunchCanBeCaptured) {
  GgKernel kernel = load();
  driver.capturing = true;
  EXPECT_THAT(buffers.launch(kernel, kFirst), succeeds());
  EXPECT_EQ(hipDeviceSynchronize(), hipErrorStreamCaptureUnsupported) << "the mode is restored";
}

TEST_F(Hip, TheImageOutlivesItsKernel) {
  {
    GgKernel kernel = load();
    ASSERT_THAT(buffers.launch(kernel, kFirst), succeeds());
  }
  const std::string image = emptyElf(EM_AMDGPU);
  EXPECT_EQ(std::memcmp(driver.launches.back().image, image.data(), image.size()), 0);
}

TEST_F(Hip, ReportsAFaultOnce) {
  GgKernel kernel = load();
  ASSERT_THAT(buffers.launch(kernel, kFirst), succeeds());
  EXPECT_THAT(takeFault(), succeeds());
  *lastArguments().fault = {0, uint32_t(Fault::Negative), 10, -3};
  EXPECT_THAT(takeFault(), fails(GG_INVALID_OFFSETS, "offset -3 of group 0 is negative"));
  EXPECT_THAT(takeFault(), succeeds());
}

TEST_F(Hip, LeavesNoErrorForTheHostToFind) {
  GgKernel kernel = load();
  driver.rejectsImages = true;
  EXPECT_THAT(buffers.launch(kernel, kFirst), fails(GG_DEVICE_FAILED, "load the kernel"));
  EXPECT_EQ(hipGetLastError(), hipSuccess);
}

TEST_F(Hip, RefusesAnotherChipsCode) {
  GgKernel kernel = load();
  driver.architecture = "gfx1100";
  EXPECT_THAT(buffers.launch(kernel, kFirst), fails(GG_INVALID_ARGUMENT, "which is gfx1100"));
  EXPECT_THAT(buffers.launch(kernel, {GG_DEVICE_HIP, -1}),
              fails(GG_DEVICE_FAILED, "no HIP device -1"));
}

/// The mock computes nothing, as a spoiled kernel might.
TEST_F(Hip, ANewKernelIsCheckedBeforeItMeetsTheCallersBuffers) {
  setenv("GG_CACHE_MAX_MB", "0", 1);
  alignas(16) float x[4 * 8] = {}, w[2 * 8 * 8] = {}, y[4 * 8] = {};
  int32_t ends[] = {1, 4}, stream = 0;
  Result<Operation> product = Operation::product(
      {packed(x, GG_F32, {4, 8}), packed(w, GG_F32, {2, 8, 8}), packed(ends, GG_I32, {2})}, {},
      kSecond);
  ASSERT_THAT(product.status(), succeeds());
  std::vector<void *> addresses = {x, w, ends};
  addresses.resize(product->tensorCount());
  addresses[GG_PRODUCT_OUT] = y;
  driver.argumentBytes = 0;
  driver.capturing = true;
  for (int call = 0; call < 2; ++call)
    EXPECT_THAT(product->run(addresses, nullptr, &stream),
                fails(GG_DEVICE_FAILED, "gives wrong results on this gfx942"));
  ASSERT_EQ(driver.launches.size(), 1U);
  EXPECT_NE(static_cast<void *>(driver.launches[0].stream), &stream);
  EXPECT_EQ(driver.waits, 0);
}

} // namespace
