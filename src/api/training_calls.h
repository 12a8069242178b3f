// Chooses the back end for a loss's or an optimizer's call.
#pragma once

#include "cpu/cpu_training.h"
#include "cuda/launch/cuda_training.h"
#include "tinyenc/call.h"

namespace tinyenc {

template <class Use>
void with_training_backend(const Call& call, Use use) {
  if (call.device == cpu_device) {
    cpu::CpuTraining backend(call.n_threads);
    return use(backend);
  }
  cuda::StreamLauncher launcher(call.device, call.stream);
  cuda::CudaTraining backend(launcher);
  use(backend);
}

}  // namespace tinyenc
