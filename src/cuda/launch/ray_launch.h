#pragma once

#include "cuda/launch/launcher.h"
#include "tinyenc/view.h"

namespace tinyenc::cuda {

/// The kernel of one pass of math/rays/. `entry` is its name in kernels/rays.cuh.
Kernel ray_kernel(const char* entry, DType dtype);

void run_ray_pass(Launcher& launcher, const char* entry, DType dtype, std::int64_t n_teams,
                  const void* pass);

}  // namespace tinyenc::cuda
