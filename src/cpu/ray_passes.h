#pragma once

namespace tinyenc::cpu {

/// Runs one pass of math/rays/, with one thread on each ray.
template <class Pass>
void run_ray_pass(const Pass& pass, int n_threads);

}  // namespace tinyenc::cpu
