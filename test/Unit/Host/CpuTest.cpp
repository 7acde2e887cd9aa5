//===- CpuTest.cpp - Workers, faults and binaries on the host -------------===//

#include "Plans.h"
#include "gg/Runtime/Faults.h"
#include "gg/Runtime/Workers.h"

#include <atomic>
#include <malloc.h>
#include <mutex>
#include <sched.h>
#include <set>
#include <thread>
#ifdef __x86_64__
#include <xmmintrin.h>
#else
#include <fpu_control.h>
#endif

using namespace gg;

namespace {

std::vector<int> workersOfLaunch(int32_t rows) {
  static std::mutex mutex;
  static std::vector<int> calls;
  calls.clear();
  auto record = [](const void *, int32_t worker, int32_t workers, void *) {
    const std::lock_guard lock(mutex);
    calls.resize(workers);
    ++calls.at(worker);
  };
  GgKernel kernel(forwardPlan("cpu"), makeCpuExecutable(record, nullptr));
  EXPECT_THAT(ForwardBuffers(rows).launch(kernel), succeeds());
  return calls;
}

/// The threads of so many workers, none of which ends before all have begun.
std::set<pid_t> meet(int count) {
  std::vector<pid_t> threads(count);
  std::atomic<int> begun{0};
  runWorkers(count, [&](int worker) {
    threads.at(worker) = gettid();
    for (++begun; begun < count;)
      std::this_thread::yield();
  });
  return {threads.begin(), threads.end()};
}

TEST(Cpu, ASmallLaunchHasOneWorkerAndALargeOneEveryCore) {
  unsetenv("OMP_NUM_THREADS");
  EXPECT_EQ(workersOfLaunch(10), std::vector<int>{1});
  cpu_set_t allowed;
  ASSERT_EQ(sched_getaffinity(0, sizeof(allowed), &allowed), 0);
  EXPECT_EQ(workersOfLaunch(1 << 24), std::vector<int>(CPU_COUNT(&allowed), 1));
}

TEST(Cpu, WorkersFollowTheVariableOfOpenMp) {
  setenv("OMP_NUM_THREADS", "5,2", 1);
  EXPECT_EQ(workersOfLaunch(1 << 24), std::vector<int>(5, 1));
  setenv("OMP_NUM_THREADS", "many", 1);
  const int withNonsense = countThreads();
  unsetenv("OMP_NUM_THREADS");
  EXPECT_EQ(withNonsense, countThreads());
}

TEST(Cpu, ThreadsOutliveALaunchAndAChildGetsItsOwn) {
  const int count = std::max(8, countThreads());
  const std::set<pid_t> first = meet(count);
  EXPECT_EQ(first.size(), size_t(count));
  EXPECT_EQ(meet(count), first);
  EXPECT_EXIT(_exit(int(meet(3).size())), testing::ExitedWithCode(3), "");
}

void setFlushing(bool on) {
#ifdef __x86_64__
  _MM_SET_FLUSH_ZERO_MODE(on ? _MM_FLUSH_ZERO_ON : _MM_FLUSH_ZERO_OFF);
#else
  _FPU_SETCW(fpu_control_t(on) << 24);
#endif
}

bool flushes() {
  const volatile float least = 0x1p-126F, half = least / 2;
  return half == 0;
}

TEST(Cpu, WorkersRoundAsTheirCallerDoes) {
  meet(3);
  std::vector<unsigned> modes(3);
  std::atomic<int> begun{0};
  setFlushing(true);
  runWorkers(3, [&](int worker) {
    modes[worker] = flushes();
    for (++begun; begun < 3;)
      std::this_thread::yield();
  });
  setFlushing(false);
  EXPECT_EQ(modes, std::vector<unsigned>(3, 1));
}

TEST(Cpu, SeveralThreadsShareTheWorkers) {
  std::vector<std::thread> threads(4);
  for (std::thread &thread : threads)
    thread = std::thread([] {
      for (int turn = 0; turn < 300; ++turn) {
        std::vector<int> calls(turn % 6);
        runWorkers(turn % 6, [&](int worker) { ++calls[worker]; });
        EXPECT_EQ(calls, std::vector<int>(turn % 6, 1));
      }
    });
  for (std::thread &thread : threads)
    thread.join();
}

TEST(Cpu, AWorkerGetsTheScratchMemoryOfItsPlan) {
  constexpr int kBytes = 3 << 20;
  LaunchPlan plan = forwardPlan("cpu");
  plan.sharedBytes = kBytes;
  auto fill = [](const void *, int32_t, int32_t, void *scratch) {
    EXPECT_EQ(reinterpret_cast<uintptr_t>(scratch) % 64, 0U);
    EXPECT_GE(malloc_usable_size(scratch), size_t(kBytes));
  };
  GgKernel kernel(plan, makeCpuExecutable(fill, nullptr));
  EXPECT_THAT(ForwardBuffers(1 << 24).launch(kernel), succeeds());
}

TEST(Cpu, WorkersKeepToTheLimit) {
  EXPECT_EQ(underLimit(1, [] { return workersOfLaunch(1 << 24); }), std::vector<int>{1});
  EXPECT_THAT(setMultiprocessorLimit(-1), fails(GG_INVALID_ARGUMENT, "the limit is -1"));
}

TEST(Cpu, AFaultThatTheKernelFindsFailsItsOwnLaunch) {
  auto complain = [](const void *block, int32_t, int32_t, void *) {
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
