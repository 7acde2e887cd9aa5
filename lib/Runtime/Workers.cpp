//===- Workers.cpp - The threads that run a launch on the CPU -------------===//
//
// A process that has OpenMP's runtime, as PyTorch's does, lends its threads: they spin for a while
// after each job, so a second pool would have to fight them for the cores. Any other process gets a
// pool of gg's own, and so does the child of a fork, where OpenMP would wait for threads that are
// gone.
//
//===----------------------------------------------------------------------===//

#include "gg/Runtime/Workers.h"

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <mutex>
#include <pthread.h>
#include <sched.h>
#include <thread>
#include <utility>
#include <vector>

using namespace gg;

namespace {

constexpr int kMostThreads = 1024;

femode_t currentMode() {
  femode_t mode;
  fegetmode(&mode);
  return mode;
}

void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  asm volatile("isb");
#endif
}

/// Whichever thread comes first takes the next number, so none waits for one that is asleep.
struct Job {
  void run() {
    const femode_t own = currentMode();
    fesetmode(&mode);
    for (int index = next++; index < count; index = next++)
      work(index);
    fesetmode(&own);
  }

  const std::function<void(int)> &work;
  const int count;
  /// The caller's rounding and flushing, lest the bits depend on which thread made them.
  const femode_t mode = currentMode();
  std::atomic<int> next{0};
  /// The pool's threads that are in `run`.
  std::atomic<int> helpers{0};
};

/// Waking a thread takes longer than the gap between the kernels of a program.
template <typename Condition>
void spinUntil(Condition holds) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::microseconds(50);
  while (!holds() && std::chrono::steady_clock::now() < end)
    relax();
}

/// It is never destroyed: its threads may still run while the process ends.
class Pool {
public:
  void run(Job &job) {
    std::unique_lock lock(mutex);
    grow(job.count - 1);
    jobs.push_back(&job);
    ++posted;
    lock.unlock();
    for (int helper = 1; helper < job.count; ++helper)
      wanted.notify_one();
    job.run();
    auto done = [&] { return job.helpers == 0; };
    spinUntil(done);
    lock.lock();
    withdraw(job);
    left.wait(lock, done);
  }

private:
  void grow(int size) {
    try {
      for (; threads < size; ++threads)
        std::thread(&Pool::serve, this).detach();
    } catch (const std::exception &) { // NOLINT(bugprone-empty-catch): fewer threads do the work.
    }
  }

  void withdraw(Job &job) { jobs.erase(std::remove(jobs.begin(), jobs.end(), &job), jobs.end()); }

  [[noreturn]] void serve() {
    pthread_setname_np(pthread_self(), "gg-worker");
    for (std::unique_lock lock(mutex);;) {
      if (jobs.empty()) {
        const unsigned seen = posted;
        lock.unlock();
        spinUntil([&] { return posted != seen; });
        lock.lock();
      }
      wanted.wait(lock, [&] { return !jobs.empty(); });
      Job &job = *jobs.front();
      ++job.helpers;
      lock.unlock();
      job.run();
      lock.lock();
      withdraw(job);
      if (--job.helpers == 0)
        left.notify_all();
    }
  }

  std::mutex mutex;
  std::condition_variable wanted, left;
  std::vector<Job *> jobs;
  std::atomic<unsigned> posted{0};
  int threads = 0;
};

std::atomic<Pool *> ownPool{nullptr};

Pool &findPool() {
  Pool *pool = ownPool;
  if (pool)
    return *pool;
  auto *made = new Pool;
  if (ownPool.compare_exchange_strong(pool, made))
    return *made;
  delete made;
  return *pool;
}

/// Whether the process was forked and has not run a program since; see proc_pid_stat(5).
bool startedByFork() {
  constexpr unsigned kForkedWithoutExec = 0x40;
  char line[512] = {};
  if (FILE *file = std::fopen("/proc/self/stat", "re")) {
    line[std::fread(line, 1, sizeof(line) - 1, file)] = '\0';
    std::fclose(file);
  }
  // The flags are the seventh field after the name, which may itself hold anything.
  const char *field = std::strrchr(line, ')');
  for (int skipped = 0; field && skipped < 7; ++skipped)
    field = std::strchr(field + 1, ' ');
  return field && (std::strtoul(field, nullptr, 10) & kForkedWithoutExec) != 0;
}

std::atomic<bool> forked{startedByFork()};

[[maybe_unused]] const int kWatchesForks = pthread_atfork(nullptr, nullptr, [] {
  forked = true;
  ownPool = nullptr;
});

/// One of OpenMP's functions, or null. The runtime may be loaded later than gg.
template <typename Function>
Function findOpenMp(std::atomic<void *> &found, const char *name) {
  if (!found)
    found = dlsym(RTLD_DEFAULT, name);
  return reinterpret_cast<Function>(found.load());
}

/// OpenMP has a count for each thread. PyTorch sets a new thread's only once it is asked for it.
void letPyTorchSetCount() {
  thread_local bool asked = false;
  void *torch =
      std::exchange(asked, true) ? nullptr : dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  if (!torch)
    return;
  if (void *ask = dlsym(torch, "_ZN2at15get_num_threadsEv"))
    reinterpret_cast<int (*)()>(ask)();
  dlclose(torch);
}

} // namespace

int gg::countThreads() {
  static std::atomic<void *> found;
  if (const auto ask = findOpenMp<int (*)()>(found, "omp_get_max_threads")) {
    letPyTorchSetCount();
    return std::clamp(ask(), 1, kMostThreads);
  }
  if (const char *text = std::getenv("OMP_NUM_THREADS"))
    if (const long given = std::strtol(text, nullptr, 10); given > 0)
      return int(std::min<long>(given, kMostThreads));
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof(allowed), &allowed) == 0
             ? CPU_COUNT(&allowed)
             : std::max(int(std::thread::hardware_concurrency()), 1);
}

void gg::runWorkers(int count, const std::function<void(int)> &work) {
  if (count == 1)
    return work(0);
  Job job{work, count};
  // GCC's entry to a parallel region, which LLVM's and Intel's runtimes have too.
  using Parallel = void (*)(void (*)(void *), void *, unsigned threads, unsigned flags);
  static std::atomic<void *> found;
  const Parallel parallel = forked ? nullptr : findOpenMp<Parallel>(found, "GOMP_parallel");
  if (!parallel)
    return findPool().run(job);
  // The whole team, since libgomp ends the threads that a smaller one leaves out.
  parallel([](void *given) { static_cast<Job *>(given)->run(); }, &job, 0, 0);
}
