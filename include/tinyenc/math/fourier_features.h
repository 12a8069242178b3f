// The Fourier features of Tancik et al. (2020): sin(2 pi Bx) for each row of B, and then the
// cosines.
#pragma once

#include "tinyenc/math/fixed.h"
#include "tinyenc/math/trigonometry.h"

namespace tinyenc::math {

struct FourierFeatures {
  const float* matrix;  ///< B, row by row; null until `with_coefficients`
  int n_inputs;
  int n_rows;

  TINYENC_FN constexpr int n_steps() const { return 2 * n_rows; }
  TINYENC_FN constexpr int step_width() const { return 1; }

  template <class Real, class Emit>
  TINYENC_FN void values(const Real* x, int step, Emit emit) const {
    emit(0, sincos_pi(half_turns(x, step)).sin);
  }

  TINYENC_FN const float* row_of(int step) const {
    return matrix + (step < n_rows ? step : step - n_rows) * n_inputs;
  }

  /// The angle of a step's sine, over pi. Each term sheds its whole turns before it is rounded, so
  /// high frequencies lose nothing.
  template <class Real>
  TINYENC_FN Real half_turns(const Real* x, int step) const {
    using Scalar = ScalarOf<Real>;
    using Plain = PlainOf<Real>;
    const float* row = row_of(step);
    Real turns(Scalar(step < n_rows ? 0 : 0.25));
    TINYENC_UNROLL
    for (int k = 0; k < n_inputs; ++k) {
      const Plain frequency = Scalar(row[k]);
      turns = turns + fma(x[k], frequency, -floor(primal(x[k]) * frequency));
    }
    return turns * Scalar(2);
  }
};

template <>
inline constexpr int group_capacity<FourierFeatures> = max_group_inputs;

TINYENC_FN FourierFeatures with_coefficients(FourierFeatures math, const float* coefficients) {
  return {coefficients, math.n_inputs, math.n_rows};
}

/// All the inputs share one slope, which dual numbers would compute once for each.
template <class Real, class Upstream>
TINYENC_FN void pull_back_step(const FourierFeatures& math, const Real* x, int step, Upstream dy,
                               Real* dx) {
  using Scalar = ScalarOf<Real>;
  const Real slope = sincos_pi(math.half_turns(x, step)).cos * dy(0) * Scalar(2 * pi);
  const float* row = math.row_of(step);
  TINYENC_UNROLL
  for (int k = 0; k < math.n_inputs; ++k) dx[k] = dx[k] + slope * Scalar(row[k]);
}

}  // namespace tinyenc::math
