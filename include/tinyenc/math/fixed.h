// What the maths of an encoding without parameters looks like. It is a struct of settings, with no
// padding, and is applied to each group of `n_inputs` inputs in turn:
//
//   n_inputs                 the inputs of a group
//   n_steps(), step_width()  a group gives n_steps() runs of step_width() values
//   values(x, step, emit)    calls emit(i, value) for each value of one run
//
// Derivatives come from dual numbers. Maths with a table of coefficients, or with groups of any
// size, also has its own `with_coefficients` or `group_capacity`. Maths that is zero in most steps
// has its own `most_nonzero_steps`, and for_each_nonzero_step(x, visit).
#pragma once

#include "tinyenc/math/dual.h"

namespace tinyenc::math {

/// The most inputs in a group.
inline constexpr int max_group_inputs = 32;

/// The size of an array that holds a group.
template <class Math>
inline constexpr int group_capacity = 3;

/// At any point, all but this many of a group's steps give zeros.
template <class Math>
inline constexpr int most_nonzero_steps = 1 << 20;

/// The maths with the address of its coefficients, which its settings cannot hold.
template <class Math>
TINYENC_FN Math with_coefficients(Math math, const float* /*coefficients*/) {
  return math;
}

/// Adds to dx the gradient of the sum of dy(i) * value i, over one step.
template <class Math, class Real, class Upstream>
TINYENC_FN void pull_back_step(const Math& math, const Real* x, int step, Upstream dy, Real* dx) {
  using Scalar = ScalarOf<Real>;
  TINYENC_UNROLL
  for (int k = 0; k < Math::n_inputs; ++k) {
    Dual<Real> seeded[group_capacity<Math>];
    TINYENC_UNROLL
    for (int j = 0; j < Math::n_inputs; ++j) seeded[j] = {x[j], Real(Scalar(j == k))};
    math.values(seeded, step, [&](int i, Dual<Real> value) TINYENC_LAMBDA {
      dx[k] = dx[k] + value.tangent * dy(i);
    });
  }
}

/// Padding: `width` copies of one value.
struct Constant {
  float value;
  int width;

  static constexpr int n_inputs = 0;
  TINYENC_FN constexpr int n_steps() const { return width; }
  TINYENC_FN constexpr int step_width() const { return 1; }

  template <class Real, class Emit>
  TINYENC_FN void values(const Real*, int, Emit emit) const {
    emit(0, Real(ScalarOf<Real>(value)));
  }
};

}  // namespace tinyenc::math
