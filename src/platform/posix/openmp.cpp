// The libraries of GCC, LLVM and Intel all have GCC's entry point.
#include "platform/openmp.h"

#include <dlfcn.h>

namespace tinyenc::platform {
namespace {

using ParallelRegion = void(void (*work)(void*), void* data, unsigned n_threads, unsigned flags);

ParallelRegion* parallel_region() {
  static const auto found = reinterpret_cast<ParallelRegion*>(dlsym(RTLD_DEFAULT, "GOMP_parallel"));
  return found;
}

}  // namespace

bool has_openmp() { return parallel_region() != nullptr; }

void run_on_openmp_threads(void (*work)(void*), void* data, int n_threads) {
  parallel_region()(work, data, n_threads, 0);
}

}  // namespace tinyenc::platform
