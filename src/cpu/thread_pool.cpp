#include "cpu/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <sstream>
#include <system_error>
#include <thread>
#include <vector>

#include "platform/environment.h"
#include "platform/openmp.h"
#include "platform/process.h"
#include "platform/processors.h"
#include "platform/rounding.h"

namespace tinyenc::cpu {
namespace {

constexpr int max_threads = 1024;

/// What a task counts for, besides the work that it reports itself.
constexpr std::int64_t work_of_a_task = 1 << 14;

/// The tasks of one loop, which any number of threads may work on.
struct Tasks {
  const std::int64_t count;
  const std::function<void(std::int64_t)>& task;
  Watch* const watch = Watch::current();
  std::atomic<std::int64_t> next = 0;

  /// Returns when no task is left to start, or when the call should stop.
  void work() {
    const WatchScope scope(watch);
    try {
      for (std::int64_t i; (i = next.fetch_add(1, std::memory_order_relaxed)) < count;) {
        interruption_point(work_of_a_task);
        task(i);
      }
    } catch (const Interrupted&) {
      next = count;
    }
  }

  /// For the caller, after every thread has returned from `work`.
  void throw_if_interrupted() const {
    if (watch && watch->has_stopped()) throw Interrupted();
  }
};

struct Job {
  Tasks& tasks;
  int open_places;
  platform::Rounding rounding = {};  ///< the caller's, which may flush denormals
  int n_helpers = 0;
};

class Pool {
 public:
  void run(Job& job) {
    std::unique_lock lock(mutex_);
    const int n_wanted = job.open_places;
    grow(n_wanted);
    open_jobs_.push_back(&job);
    lock.unlock();
    for (int i = 0; i < n_wanted; ++i) job_opened_.notify_one();

    job.tasks.work();

    lock.lock();
    std::erase(open_jobs_, &job);
    // Only the caller can learn that the call should stop, so it keeps asking while it waits.
    while (!helper_left_.wait_for(lock, Watch::interval, [&] { return job.n_helpers == 0; })) {
      lock.unlock();
      if (Watch* const watch = Watch::current()) watch->poll();
      lock.lock();
    }
  }

 private:
  void grow(int n_wanted) {
    try {
      for (; n_workers_ < n_wanted; ++n_workers_) std::thread([this] { serve(); }).detach();
    } catch (const std::system_error&) {
      // The process is at its limit of threads. Those that it has can do the work.
    }
  }

  void serve() {
    std::unique_lock lock(mutex_);
    while (true) {
      job_opened_.wait(lock, [&] { return !open_jobs_.empty(); });
      Job& job = *open_jobs_.front();
      ++job.n_helpers;
      if (--job.open_places == 0) open_jobs_.erase(open_jobs_.begin());
      lock.unlock();
      job.rounding.adopt();
      job.tasks.work();
      lock.lock();
      if (--job.n_helpers == 0) helper_left_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable job_opened_, helper_left_;
  std::vector<Job*> open_jobs_;
  int n_workers_ = 0;
};

// Never destroyed, as its threads sleep in it. A forked child has none of those threads, and may
// have a locked mutex, so it starts a new pool.
Pool& pool() {
  static Pool* current = [] {
    platform::after_each_fork([] { current = new Pool; });
    return new Pool;
  }();
  return *current;
}

/// The first count in `OMP_NUM_THREADS`, or 0 if it has none. Later ones are for nested loops.
int threads_in_environment() {
  std::istringstream text(platform::variable("OMP_NUM_THREADS"));
  int count = 0;
  char separator = ',';
  if (!(text >> count)) return 0;
  text >> separator;
  return separator == ',' ? std::max(count, 0) : 0;
}

int default_thread_count() {
  // As in OpenMP, it is read once. Reading it while another thread sets a variable is not safe.
  static const int from_environment = threads_in_environment();
  return from_environment > 0 ? from_environment : platform::usable_cores();
}

}  // namespace

int thread_count(int requested) {
  return std::min(requested > 0 ? requested : default_thread_count(), max_threads);
}

void parallel_for(std::int64_t n_tasks, int n_threads,
                  const std::function<void(std::int64_t)>& task) {
  const auto n_helpers =
      n_tasks > 1 ? std::min<std::int64_t>(n_tasks, thread_count(n_threads)) - 1 : 0;
  Tasks tasks{n_tasks, task};
  if (n_helpers > 0) {
    Job job{tasks, static_cast<int>(n_helpers)};
    pool().run(job);
  } else {
    tasks.work();
  }
  tasks.throw_if_interrupted();
}

// PyTorch's OpenMP threads spin when they are done, and would take half the cores from our pool, so
// work that alternates with PyTorch's borrows them. Our pool gives the same results.
void parallel_for_beside_openmp(std::int64_t n_tasks, int n_threads,
                                const std::function<void(std::int64_t)>& task) {
  if (!platform::has_openmp() || n_tasks <= 1) return parallel_for(n_tasks, n_threads, task);
  Tasks tasks{n_tasks, task};
  platform::run_on_openmp_threads([](void* data) { static_cast<Tasks*>(data)->work(); }, &tasks,
                                  thread_count(n_threads));
  tasks.throw_if_interrupted();
}

}  // namespace tinyenc::cpu
