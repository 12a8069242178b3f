#pragma once

#include "tinyenc/math/dual.h"

namespace tinyenc::math {

template <class Real>
struct SinCos {
  Real sin, cos;
};

/// The Taylor series of sin(pi r) / r (first_power 1) or cos(pi r) (first_power 0), in r^2.
template <int first_power, int n_terms, class Real>
TINYENC_FN Real taylor_series(Real r_squared, double term) {
  using Scalar = ScalarOf<Real>;
  if constexpr (n_terms == 1) {
    return Real(Scalar(term));
  } else {
    const double next = -term * pi * pi / ((first_power + 1) * (first_power + 2));
    return fma(taylor_series<first_power + 2, n_terms - 1>(r_squared, next), r_squared,
               Real(Scalar(term)));
  }
}

/// sin(pi x) and cos(pi x). The reduction is exact, so high frequencies lose nothing.
template <class Real>
TINYENC_FN SinCos<Real> sincos_pi(Real x) {
  using Scalar = ScalarOf<Real>;
  constexpr int n_terms = sizeof(Scalar) == 4 ? 7 : 12;
  const Real whole = floor(x);
  const auto rounds_up = x - whole > Scalar(0.5);
  const Real nearest = select(rounds_up, whole + Scalar(1), whole);
  const Real r = x - nearest;
  const Real half = nearest * Scalar(0.5);
  const Real sign = fma(half - floor(half), Real(Scalar(-4)), Real(Scalar(1)));
  return {sign * r * taylor_series<1, n_terms>(r * r, pi),
          sign * taylor_series<0, n_terms>(r * r, 1)};
}

template <class T>
TINYENC_FN SinCos<Dual<T>> sincos_pi(Dual<T> x) {
  const SinCos<T> at = sincos_pi(x.value);
  const T speed = x.tangent * ScalarOf<T>(pi);
  return {{at.sin, at.cos * speed}, {at.cos, -(at.sin * speed)}};
}

}  // namespace tinyenc::math
