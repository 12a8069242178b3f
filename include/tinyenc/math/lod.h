#pragma once

#include "tinyenc/math/number.h"

namespace tinyenc::math {

enum class Lod : u32 { None, Hard, Soft };

/// The weight of a level at a level ratio. A level counts exactly where this is above 0, in the
/// output and in every derivative. NaN gives 0.
template <class Real>
TINYENC_FN Real level_weight(Lod lod, Real ratio, int level, int n_levels) {
  using Scalar = ScalarOf<Real>;
  const Real zero(Scalar(0)), one(Scalar(1));
  // Float32 in every call, so that the boundaries do not move with the precision.
  const Real reach = to_single(to_single(to_single(ratio) * Scalar(n_levels)) + Scalar(0.001f));
  const Real excess = reach - Scalar(level);
  return select(excess > zero, lod == Lod::Soft ? select(excess < one, excess, one) : one, zero);
}

}  // namespace tinyenc::math
