// The one-blob encoding of Müller et al. (2019), with a quartic kernel that wraps around.
#pragma once

#include "tinyenc/math/fixed.h"

namespace tinyenc::math {

struct OneBlob {
  int n_bins;

  static constexpr int n_inputs = 1;
  TINYENC_FN constexpr int n_steps() const { return n_bins; }
  TINYENC_FN constexpr int step_width() const { return 1; }

  template <class Real, class Emit>
  TINYENC_FN void values(const Real* x, int bin, Emit emit) const {
    using Scalar = ScalarOf<Real>;
    const Real centre = x[0] * Scalar(n_bins);
    const auto mass = [&](PlainOf<Real> edge) TINYENC_LAMBDA {
      return kernel_integral(edge + Scalar(1) - centre) - kernel_integral(edge - centre);
    };
    const PlainOf<Real> edge = Scalar(bin), period = Scalar(n_bins);
    if (n_bins < 4) return emit(0, mass(edge - period) + mass(edge) + mass(edge + period));
    // The kernel covers three bins at most, so only the nearest copy of this one can have mass.
    const Scalar reach = Scalar(n_bins / 2);
    emit(0, mass(select(primal(centre) < edge - reach, edge - period,
                        select(primal(centre) > edge + reach, edge + period, edge))));
  }

 private:
  /// The integral of (15/16)(1 - u^2)^2 from 0.
  template <class Real>
  static TINYENC_FN Real kernel_integral(Real distance) {
    using Scalar = ScalarOf<Real>;
    const Real u = clamp(distance, -1, 1), square = u * u;
    return u * ((square * Scalar(3. / 16) - Scalar(10. / 16)) * square + Scalar(15. / 16));
  }
};

}  // namespace tinyenc::math
