// The squared norm of a segment's gradient, which Novograd needs before it can update any of it.
#pragma once

#include "cuda/kernels/block_sum.cuh"

namespace tinyenc::cuda {

template <class C>
TINYENC_FN void sum_squares(const NovogradArguments& arguments) {
  const float sum =
      sum_over_block<C::block_size>(sum_of_share<C::block_size>(arguments.segment.size, [&](i64 i) {
        const float g = math::gradient_at_rule(arguments.segment, i);
        return g * g;
      }));
  if (threadIdx.x == 0) arguments.partial_sums[blockIdx.x] = sum;
}

template <class C>
TINYENC_FN void update_moment(const NovogradArguments& arguments) {
  const float sum = sum_over_block<C::block_size>(sum_of_share<C::block_size>(
      arguments.n_partial_sums, [&](i64 i) { return arguments.partial_sums[i]; }));
  if (threadIdx.x == 0) math::update_novograd_moment(arguments.segment, sum);
}

}  // namespace tinyenc::cuda
