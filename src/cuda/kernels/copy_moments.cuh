#pragma once

#include "cuda/kernels/common.cuh"
#include "cuda/kernels/training_arguments.h"

namespace tinyenc::cuda {

template <class C>
TINYENC_FN void copy_moments(const MomentsArguments& arguments) {
  const i64 i = i64(blockIdx.x) * C::block_size + threadIdx.x;
  if (i >= arguments.count) return;
  float& interleaved = arguments.interleaved[math::interleaved_index(arguments.first + i)];
  if (arguments.is_to_plain) {
    arguments.plain[i] = interleaved;
  } else {
    interleaved = arguments.plain[i];
  }
}

}  // namespace tinyenc::cuda
