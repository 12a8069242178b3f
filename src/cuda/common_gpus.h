// The limits of a common GPU of each architecture, for kernels that are made without that GPU.
#pragma once

#include "cuda/driver.h"

namespace tinyenc::cuda {

/// An architecture that is not listed gets the limits of the last one before it.
inline DeviceLimits limits_of_common_gpu(int architecture) {
  constexpr DeviceLimits gpus[] = {
      {70, 80, 96 << 10, 6 << 20},       // V100
      {75, 40, 64 << 10, 4 << 20},       // T4
      {80, 108, 163 << 10, 40 << 20},    // A100
      {86, 82, 99 << 10, 6 << 20},       // RTX 3090
      {89, 128, 99 << 10, 72 << 20},     // RTX 4090
      {90, 132, 227 << 10, 50 << 20},    // H100
      {100, 148, 227 << 10, 126 << 20},  // B200
      {120, 170, 99 << 10, 96 << 20},    // RTX 5090
  };
  DeviceLimits limits = gpus[0];
  for (const DeviceLimits& gpu : gpus) {
    if (gpu.architecture <= architecture) limits = gpu;
  }
  limits.architecture = architecture;
  return limits;
}

}  // namespace tinyenc::cuda
