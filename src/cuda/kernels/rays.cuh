// Runs the passes of math/rays/, with `team_size` adjacent lanes of a warp on each ray.
#pragma once

#include "cuda/kernels/common.cuh"
#include "tinyenc/math/rays/distortion.h"
#include "tinyenc/math/rays/marching.h"

namespace tinyenc::cuda {

/// A team, as `math::rays::Solo` describes one.
template <int size_>
struct Lanes {
  static constexpr int size = size_;
  template <class Real>
  using Wide = Real;

  int lane = threadIdx.x % size;
  int first = lane_index() - lane;
  u32 mask = whole_warp >> (warp_size - size) << first;

  TINYENC_FN u32 ballot(bool condition) const {
    return (__ballot_sync(mask, condition) & mask) >> first;
  }
  template <class T>
  TINYENC_FN T of_last(T value) const {
    return __shfl_sync(mask, value, size - 1, size);
  }
  template <class T>
  TINYENC_FN T of_earlier(T value, int distance, T absent) const {
    const T earlier = __shfl_up_sync(mask, value, distance, size);
    return lane >= distance ? earlier : absent;
  }
  TINYENC_FN void synchronize() const { __syncwarp(mask); }
};

// Each pass has an entry of its own, so that a profile names it.
#define TINYENC_RAY_PASS(entry, Pass)                                                 \
  template <class C>                                                                  \
  TINYENC_FN void entry(const math::rays::Pass<TypeOf<C::type>>& pass) {              \
    const i64 index = (i64(blockIdx.x) * C::block_size + threadIdx.x) / C::team_size; \
    if (index < pass.n_teams()) pass.run(Lanes<C::team_size>{}, index);               \
  }
TINYENC_RAY_PASS(find_splits, FindSplits)
TINYENC_RAY_PASS(place_samples, PlaceSamples)
TINYENC_RAY_PASS(summarize, Summarize)
TINYENC_RAY_PASS(march, March)
TINYENC_RAY_PASS(select_visible, SelectVisible)
TINYENC_RAY_PASS(composite, Composite)
TINYENC_RAY_PASS(composite_gradient, CompositeGradient)
TINYENC_RAY_PASS(accumulate, Accumulate)
TINYENC_RAY_PASS(accumulate_gradient, AccumulateGradient)
TINYENC_RAY_PASS(distortion, Distortion)
TINYENC_RAY_PASS(distortion_gradient, DistortionGradient)
#undef TINYENC_RAY_PASS

}  // namespace tinyenc::cuda
