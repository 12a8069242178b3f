// PyTorch's OpenMP threads spin when they are done, and would take half the cores from our pool, so
// work that alternates with PyTorch's borrows them. The fallback is our pool, which gives the same
// results.
#include "cpu/openmp.h"

#include "cpu/thread_pool.h"
#include "platform/openmp.h"

namespace tinyenc::cpu {

void parallel_for_beside_openmp(std::int64_t n_tasks, int n_threads,
                                const std::function<void(std::int64_t)>& task) {
  if (!platform::has_openmp() || n_tasks <= 1) return parallel_for(n_tasks, n_threads, task);
  Tasks tasks(n_tasks, task);
  platform::run_on_openmp_threads([](void* data) { static_cast<Tasks*>(data)->work(); }, &tasks,
                                  thread_count(n_threads));
  tasks.throw_if_interrupted();
}

}  // namespace tinyenc::cpu
