#pragma once

#include <cstdint>
#include <functional>

namespace tinyenc::cpu {

/// `requested`, or for 0 the number of cores that this process may use.
int thread_count(int requested);

/// Runs task(0) to task(n_tasks - 1), handed out in order, on the caller and on sleeping threads:
/// `thread_count(n_threads)` in all. Tasks must not throw. Safe from any thread, and after a fork.
void parallel_for(std::int64_t n_tasks, int n_threads,
                  const std::function<void(std::int64_t)>& task);

}  // namespace tinyenc::cpu
