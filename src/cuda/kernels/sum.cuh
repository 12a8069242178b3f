#pragma once

#include "cuda/kernels/block_sum.cuh"

namespace tinyenc::cuda {

template <class C>
TINYENC_FN void sum_values(const SumArguments& arguments) {
  const float sum = sum_over_block<C::block_size>(sum_of_share<C::block_size>(
      arguments.size, [&](i64 i) { return arguments.factor * arguments.values[i]; }));
  if (threadIdx.x == 0) arguments.sums[blockIdx.x] = sum;
}

}  // namespace tinyenc::cuda
