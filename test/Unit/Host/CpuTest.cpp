//===- CpuTest.cpp - Workers, faults and binaries on the host -------------===//

#include "Plans.h"
#include "gg/Runtime/Faults.h"

#include <atomic>
#include <mutex>
#include <sched.h>
#include <thread>

using namespace gg;

namespace {

std::vector<int> workersOfLaunch(int32_t rows) {
  static std::mutex mutex;
  static std::vector<int> calls;
  calls.clear();
  auto record = [](const void *, int32_t worker, int32_t workers) {
    const std::lock_guard lock(mutex);
    calls.resize(workers);
    ++calls.at(worker);
  };
  GgKernel kernel(forwardPlan("cpu"), makeCpuExecutable(record, nullptr));
  EXPECT_THAT(ForwardBuffers(rows).launch(kernel), succeeds());
  return calls;
}

TEST(Cpu, ASmallLaunchHasOneWorkerAndALargeOneEveryCore) {
  EXPECT_EQ(workersOfLaunch(10), std::vector<int>{1});
  cpu_set_t allowed;
  ASSERT_EQ(sched_getaffinity(0, sizeof(allowed), &allowed), 0);
  EXPECT_EQ(workersOfLaunch(1 << 24), std::vector<int>(CPU_COUNT(&allowed), 1));
}

TEST(Cpu, WorkersKeepToTheLimit) {
  EXPECT_EQ(underLimit(1, [] { return workersOfLaunch(1 << 24); }), std::vector<int>{1});
  EXPECT_THAT(setMultiprocessorLimit(-1), fails(GG_INVALID_ARGUMENT, "the limit is -1"));
}

TEST(Cpu, AFaultThatTheKernelFindsFailsItsOwnLaunch) {
  auto complain = [](const void *block, int32_t, int32_t) {
    *static_cast<const ForwardArguments *>(block)->fault = {1, uint32_t(Fault::TooLarge), 10, 11};
  };
  GgKernel kernel(forwardPlan("cpu"), makeCpuExecutable(complain, nullptr));
  EXPECT_THAT(ForwardBuffers().launch(kernel), fails(GG_INVALID_OFFSETS, "offset 11 of group 1"));
  EXPECT_THAT(takeFault(), succeeds());
}

TEST(Faults, OneOfManyThreadsTakesAFault) {
  *hostFaultRecord() = {1, uint32_t(Fault::Falling), 10, 2};
  std::atomic<int> taken{0};
  std::vector<std::thread> threads(8);
  for (std::thread &thread : threads)
    thread = std::thread([&] { taken += takeFault().failed(); });
  for (std::thread &thread : threads)
    thread.join();
  EXPECT_EQ(taken, 1);
}

TEST(Faults, AChildDoesNotInheritThem) {
  *hostFaultRecord() = {1, uint32_t(Fault::Falling), 10, 2};
  EXPECT_EXIT(_exit(takeFault().code), testing::ExitedWithCode(GG_OK), "");
  EXPECT_THAT(takeFault(), fails(GG_INVALID_OFFSETS, "in an earlier launch"));
}

TEST(Faults, TheFirstDeferredFailureIsKept) {
  deferFailure({{}, nullptr}, compileFailure("first"));
  deferFailure({{}, nullptr}, invalidArgument("second"));
  EXPECT_THAT(takeFault(), fails(GG_COMPILE_FAILED, "first"));
  EXPECT_THAT(takeFault(), succeeds());
}

TEST(Binaries, ThoseThatDoNotFitThePlanAreRefused) {
  auto refusal = [](const char *target, const std::string &code) {
    return loadExecutable(forwardPlan(target), code).status();
  };
  EXPECT_THAT(refusal("cpu", ""), fails(GG_INVALID_ARGUMENT, "not an ELF file"));
  EXPECT_THAT(refusal("sm_80", "text"), fails(GG_INVALID_ARGUMENT, "neither a cubin nor PTX"));
  EXPECT_THAT(refusal("tpu", ""), fails(GG_INVALID_ARGUMENT, "cannot launch target 'tpu'"));
  EXPECT_THAT(refusal("gfx942", emptyElf(EM_CUDA)),
              fails(GG_INVALID_ARGUMENT, "is for a CUDA device, but the plan is for a HIP device"));
  std::string truncated = emptyElf(EM_AMDGPU);
  truncated[offsetof(Elf64_Ehdr, e_shnum)] = 2;
  EXPECT_THAT(refusal("gfx942", truncated), fails(GG_INVALID_ARGUMENT, "truncated"));
}

} // namespace
