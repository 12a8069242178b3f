// Sums over a block always in one order, so that they have the same bits on every run.
#pragma once

#include "cuda/kernels/common.cuh"
#include "cuda/kernels/training_arguments.h"

namespace tinyenc::cuda {

TINYENC_FN float sum_over_warp(float value) {
  TINYENC_UNROLL
  for (int step = 1; step < warp_size; step *= 2) value += __shfl_xor_sync(whole_warp, value, step);
  return value;
}

/// Every thread must call this, and a kernel may call it only once.
template <int block_size>
TINYENC_FN float sum_over_block(float value) {
  __shared__ float of_warps[warp_size];
  value = sum_over_warp(value);
  if (lane_index() == 0) of_warps[threadIdx.x / warp_size] = value;
  __syncthreads();
  return sum_over_warp(lane_index() < block_size / warp_size ? of_warps[lane_index()] : 0.f);
}

/// This thread's share of term(0) + ... + term(size - 1), which the whole grid splits.
template <int block_size, class Term>
TINYENC_FN float sum_of_share(i64 size, Term term) {
  float sum = 0;
  TINYENC_UNROLL_BY(8)
  for (i64 i = i64(blockIdx.x) * block_size + threadIdx.x; i < size;
       i += i64(gridDim.x) * block_size) {
    sum += term(i);
  }
  return sum;
}

}  // namespace tinyenc::cuda
