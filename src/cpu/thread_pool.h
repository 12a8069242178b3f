#pragma once

#include <atomic>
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

/// The tasks of one loop, which any number of threads may work on.
class Tasks {
 public:
  Tasks(std::int64_t n_tasks, const std::function<void(std::int64_t)>& task)
      : task_(task), n_tasks_(n_tasks) {}

  /// Returns when no task is left to start, or when the call should stop.
  void work();
  /// For the caller, after every thread has returned from `work`.
  void throw_if_interrupted() const;

 private:
  const std::function<void(std::int64_t)>& task_;
  const std::int64_t n_tasks_;
  Watch* const watch_ = Watch::current();
  std::atomic<std::int64_t> next_ = 0;
};

}  // namespace tinyenc::cpu
