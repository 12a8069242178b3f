// What the loss, the optimizer and the trainer share: checks, and the choice of a back end.
#pragma once

#include "config/reader.h"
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

/// Throws `std::invalid_argument` unless the view is float32 and has this shape.
void check_float32(const char* name, ConstView view, std::int64_t n_points, std::int64_t n_features);

}  // namespace tinyenc
