// The two steps of putting items into groups: counting them, and finding where each group starts.
#pragma once

#include "cuda/kernels/common.cuh"

namespace tinyenc::cuda {

/// A lane's request for the next place in a group. Lanes of one group share an atomic addition.
class Ticket {
 public:
  Ticket() = default;

  /// The whole warp must call this together.
  TINYENC_FN Ticket(u32* counts, u32 group, bool is_wanted)
      : peers_(__match_any_sync(whole_warp, is_wanted ? group : ~0u)), first_(0) {
    if (is_wanted && n_earlier_peers() == 0) first_ = atomicAdd(counts + group, __popc(peers_));
  }

  /// Only this waits for memory. The whole warp must call it together.
  TINYENC_FN u32 place() const {
    return __shfl_sync(whole_warp, first_, __ffs(peers_) - 1) + n_earlier_peers();
  }

 private:
  TINYENC_FN u32 n_earlier_peers() const { return __popc(peers_ & ((1u << lane_index()) - 1)); }

  u32 peers_, first_;
};

struct RunningCount {
  u32 before;  ///< of the threads before this one
  u32 total;
};

/// Every thread of the block must call this, and a kernel may call it only once.
template <int block_size>
TINYENC_FN RunningCount count_over_block(u32 own) {
  __shared__ u32 of_warps[block_size / warp_size];
  u32 up_to_own = own;
  TINYENC_UNROLL
  for (int step = 1; step < warp_size; step *= 2) {
    const u32 earlier = __shfl_up_sync(whole_warp, up_to_own, step);
    if (lane_index() >= step) up_to_own += earlier;
  }
  if (lane_index() == warp_size - 1) of_warps[threadIdx.x / warp_size] = up_to_own;
  __syncthreads();
  RunningCount count{up_to_own - own, 0};
  TINYENC_UNROLL
  for (int warp = 0; warp < block_size / warp_size; ++warp) {
    if (warp < threadIdx.x / warp_size) count.before += of_warps[warp];
    count.total += of_warps[warp];
  }
  return count;
}

}  // namespace tinyenc::cuda
