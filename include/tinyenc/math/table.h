// What the maths of a trainable encoding looks like. It is a struct of settings, with no padding:
//
//   Level                      the constants of one level
//   max_dims, n_dims           its inputs; n_corners() is the rows that it reads in a level
//   is_tuned_for(D)            whether the CPU compiles a copy for exactly D inputs
//   has_corner_pairs()         whether corners 2i and 2i + 1 tend to be neighbours in the table
//   is_curved                  whether its weights have second derivatives
//   corners<D>(level, x, subset, visit)           calls visit(corner, row, weight)
//   pull_back<D>(level, x, subset, value_of, dx)  adds to dx the gradient of the sum of
//                                                weight * value_of(corner, row)
//
// D is n_dims where that is known at compile time, and else 0.
#pragma once

#include "tinyenc/math/number.h"

namespace tinyenc::math {

/// The corners that a caller wants: all of them, or one of each pair.
template <int step_>
struct CornerSubset {
  static constexpr int step = step_;
  int first = 0;
};
using AllCorners = CornerSubset<1>;

/// The multiplier of the `BaseConvert` hash.
inline constexpr u32 base_convert_radix = 2531011;

}  // namespace tinyenc::math
