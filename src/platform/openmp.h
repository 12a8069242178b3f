// The threads of an OpenMP library that the process has loaded already, such as PyTorch's.
//
// This uses the private functions that a compiler calls for `#pragma omp parallel`. The public way,
// the pragma, would link a second OpenMP library with threads of its own.
#pragma once

namespace tinyenc::platform {

/// The first call's answer holds from then on.
bool has_openmp();

/// Runs `work(data)` on each of `n_threads` threads, and waits for all. It needs `has_openmp()`.
void run_on_openmp_threads(void (*work)(void*), void* data, int n_threads);

}  // namespace tinyenc::platform
