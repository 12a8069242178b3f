#pragma once

#include "cuda/launch/launcher.h"
#include "tinyenc/math/patches.h"
#include "tinyenc/view.h"

namespace tinyenc::cuda {

Kernel patch_kernel(const math::Filter& filter, DType dtype, int n_channels);

void fill_patches(Launcher& launcher, const math::Filter& filter, const math::Patches& patches,
                  DType dtype);

}  // namespace tinyenc::cuda
