#pragma once

#include <cstdint>
#include <functional>

#include "cpu/interruption.h"

namespace tinyenc::cpu {

/// `requested`, or for 0 the default: `OMP_NUM_THREADS` if it is set, and otherwise the number of
/// cores that this process may use.
int thread_count(int requested);

/// Runs task(0) to task(n_tasks - 1), handed out in order, on the caller and on sleeping threads:
/// `thread_count(n_threads)` in all. Safe from any thread, and after a fork.
///
/// A task that can take more than a few milliseconds calls `interruption_point`, and throws nothing
/// else. `Interrupted` reaches the caller once every thread has left its task.
void parallel_for(std::int64_t n_tasks, int n_threads,
                  const std::function<void(std::int64_t)>& task);

/// `parallel_for` on OpenMP's threads if there are any, and else on our own. It is for work that
/// alternates with PyTorch's. Like that work, it can hang after a fork unless `n_threads` is 1.
void parallel_for_beside_openmp(std::int64_t n_tasks, int n_threads,
                                const std::function<void(std::int64_t)>& task);

}  // namespace tinyenc::cpu
