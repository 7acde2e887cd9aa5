//===- Workers.h - The threads that run a launch on the CPU -----*- C++ -*-===//

#ifndef GG_RUNTIME_WORKERS_H
#define GG_RUNTIME_WORKERS_H

#include <functional>

namespace gg {

/// The threads that a launch from this thread may use: as many as OpenMP's runtime would, if the
/// process has one; else OMP_NUM_THREADS, or one for each core that this thread may run on.
int countThreads();

/// Calls `work` once with each number below `count`, side by side, and waits for all of them.
/// Several threads may do so at once. `work` must not throw.
void runWorkers(int count, const std::function<void(int)> &work);

} // namespace gg

#endif // GG_RUNTIME_WORKERS_H
