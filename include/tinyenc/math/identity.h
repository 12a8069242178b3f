#pragma once

#include "tinyenc/math/fixed.h"

namespace tinyenc::math {

struct Identity {
  float scale;
  float offset;

  static constexpr int n_inputs = 1;
  TINYENC_FN constexpr int n_steps() const { return 1; }
  TINYENC_FN constexpr int step_width() const { return 1; }

  template <class Real, class Emit>
  TINYENC_FN void values(const Real* x, int, Emit emit) const {
    using Plain = PlainOf<Real>;
    emit(0, fma(x[0], Plain(scale), Plain(offset)));
  }
};

}  // namespace tinyenc::math
