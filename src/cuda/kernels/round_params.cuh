#pragma once

#include "cuda/kernels/common.cuh"
#include "cuda/kernels/training_arguments.h"

namespace tinyenc::cuda {

template <class C>
TINYENC_FN void round_params(const RoundingArguments& arguments) {
  const i64 i = i64(blockIdx.x) * C::block_size + threadIdx.x;
  if (i < arguments.size) arguments.rounded[i] = Half(arguments.values[i]).bits;
}

}  // namespace tinyenc::cuda
