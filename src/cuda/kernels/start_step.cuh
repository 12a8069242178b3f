// One block that sums the loss, decides whether the step is skipped, and counts it.
#pragma once

#include "cuda/kernels/block_sum.cuh"

namespace tinyenc::cuda {

template <class C>
TINYENC_FN void begin_step(const math::StepStart& start) {
  // One thread ends this kernel with a chain of reads, so their memory is fetched during the sums.
  if (threadIdx.x == 0) {
    asm volatile("prefetch.global.L1 [%0];" ::"l"(&start.memory->excess_overflows));
    asm volatile("prefetch.global.L1 [%0];" ::"l"(start.counters));
  }
  const float terms =
      sum_of_share<C::block_size>(start.n_loss_terms, [&](i64 i) { return start.loss_terms[i]; });
  // Zero times a value is NaN unless the value is finite.
  const float poison =
      sum_of_share<C::block_size>(start.n_checked, [&](i64 i) { return 0 * start.checked[i]; });
  const bool is_poisoned = __syncthreads_or(poison != 0);
  const float loss = sum_over_block<C::block_size>(terms);
  for (int i = threadIdx.x; start.terms_to_clear && i < start.n_loss_terms; i += C::block_size)
    start.terms_to_clear[i] = 0;
  if (threadIdx.x == 0) math::start_step(start, loss, !is_poisoned);
}

}  // namespace tinyenc::cuda
