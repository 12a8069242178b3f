#pragma once

#include "tinyenc/math/fixed.h"

namespace tinyenc::math {

/// Real spherical harmonics of 2x - 1, as polynomials: the direction is not normalised.
struct SphericalHarmonics {
  static constexpr int max_degree = 8;

  /// The factor N of degree l and order m >= 0, at l (l + 1) / 2 + m.
  double norms[max_degree * (max_degree + 1) / 2];
  i64 degree;

  static constexpr int n_inputs = 3;
  TINYENC_FN constexpr int n_steps() const { return 1; }
  TINYENC_FN constexpr int step_width() const { return int(degree * degree); }

  template <class Real, class Emit>
  TINYENC_FN void values(const Real* input, int, Emit emit) const {
    using Scalar = ScalarOf<Real>;
    const auto centred = [&](int k) TINYENC_LAMBDA { return input[k] * Scalar(2) - Scalar(1); };
    const Real x = centred(0), y = centred(1), z = centred(2);

    Real cosine(Scalar(1)), sine(Scalar(0));  // (x + iy)^m
    Scalar diagonal = 1;                      // the Legendre function at l = m
    // Bounds that are literals let a GPU's compiler unroll first, and then fold the norms in.
    TINYENC_UNROLL
    for (int m = 0; m < max_degree; ++m) {
      if (m >= degree) continue;
      Real legendre(diagonal), lower(Scalar(0));
      TINYENC_UNROLL
      for (int l = 0; l < max_degree; ++l) {
        if (l < m || l >= degree) continue;
        const Real polar = legendre * Scalar(norms[l * (l + 1) / 2 + m]);
        emit(l * l + l + m, m == 0 ? polar : polar * cosine);
        if (m > 0) emit(l * l + l - m, polar * sine);
        const Real higher = z * legendre * (Scalar(2 * l + 1) / Scalar(l + 1 - m)) -
                            lower * (Scalar(l + m) / Scalar(l + 1 - m));
        lower = legendre;
        legendre = higher;
      }
      const Real next_cosine = m == 0 ? x : cosine * x - sine * y;
      sine = m == 0 ? y : sine * x + cosine * y;
      cosine = next_cosine;
      diagonal *= Scalar(-(2 * m + 1));
    }
  }
};

}  // namespace tinyenc::math
