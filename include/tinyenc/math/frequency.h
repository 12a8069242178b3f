// The positional encoding of NeRF (Mildenhall et al. 2020).
#pragma once

#include "tinyenc/math/fixed.h"
#include "tinyenc/math/trigonometry.h"

namespace tinyenc::math {

struct Frequency {
  int n_frequencies;

  static constexpr int n_inputs = 1;
  TINYENC_FN constexpr int n_steps() const { return n_frequencies; }
  TINYENC_FN constexpr int step_width() const { return 2; }

  template <class Real, class Emit>
  TINYENC_FN void values(const Real* x, int k, Emit emit) const {
    const SinCos<Real> wave = sincos_pi(x[0] * ScalarOf<Real>(power_of_two(k)));
    emit(0, wave.sin);
    emit(1, wave.cos);
  }
};

}  // namespace tinyenc::math
