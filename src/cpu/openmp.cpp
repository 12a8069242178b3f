// The one private interface of OpenMP's libraries that tinyenc uses: `GOMP_parallel`, which a
// compiler calls for `#pragma omp parallel`.
//
// PyTorch's OpenMP threads spin when they are done, and would take half the cores from our pool, so
// work that alternates with PyTorch's borrows them. The public way, the pragma, would link a second
// OpenMP library with threads of its own. The fallback is our pool, which gives the same results.
#include "cpu/openmp.h"

#include <dlfcn.h>

#include "cpu/thread_pool.h"

namespace tinyenc::cpu {
namespace {

using ParallelRegion = void(void (*work)(void*), void* data, unsigned n_threads, unsigned flags);

ParallelRegion* parallel_region() {
  static const auto found = reinterpret_cast<ParallelRegion*>(dlsym(RTLD_DEFAULT, "GOMP_parallel"));
  return found;
}

}  // namespace

bool has_openmp_threads() { return parallel_region() != nullptr; }

void parallel_for_beside_openmp(std::int64_t n_tasks, int n_threads,
                                const std::function<void(std::int64_t)>& task) {
  if (!has_openmp_threads() || n_tasks <= 1) return parallel_for(n_tasks, n_threads, task);
  Tasks tasks(n_tasks, task);
  parallel_region()([](void* data) { static_cast<Tasks*>(data)->work(); }, &tasks,
                    thread_count(n_threads), 0);
  tasks.throw_if_interrupted();
}

}  // namespace tinyenc::cpu
