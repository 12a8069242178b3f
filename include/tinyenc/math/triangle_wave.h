// The cheap stand-in for sines of Müller, Rousselle, Novák and Keller (2021).
#pragma once

#include "tinyenc/math/fixed.h"

namespace tinyenc::math {

struct TriangleWave {
  int n_frequencies;

  static constexpr int n_inputs = 1;
  TINYENC_FN constexpr int n_steps() const { return n_frequencies; }
  TINYENC_FN constexpr int step_width() const { return 1; }

  template <class Real, class Emit>
  TINYENC_FN void values(const Real* x, int k, Emit emit) const {
    using Scalar = ScalarOf<Real>;
    using Plain = PlainOf<Real>;
    // Whole periods go first, or rounding would swallow the phase of a high frequency.
    const Real phase = fraction(x[0] * Scalar(power_of_two(k - 1))) + Scalar(k % 4) / 4;
    const Real centred =
        phase - select(primal(phase) < Scalar(1), Plain(Scalar(0.5)), Plain(Scalar(1.5)));
    emit(0, fma(absolute(centred), Plain(Scalar(4)), Plain(Scalar(-1))));
  }

 private:
  template <class Real>
  static TINYENC_FN Real fraction(Real x) {
    return x - floor(primal(x));
  }
};

}  // namespace tinyenc::math
