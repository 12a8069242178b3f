#pragma once

#include <cstdint>
#include <functional>

namespace tinyenc::cpu {

/// `parallel_for` on OpenMP's threads if there are any, and else on our own. It is for work that
/// alternates with PyTorch's. Like that work, it can hang after a fork unless `n_threads` is 1.
void parallel_for_beside_openmp(std::int64_t n_tasks, int n_threads,
                                const std::function<void(std::int64_t)>& task);

}  // namespace tinyenc::cpu
