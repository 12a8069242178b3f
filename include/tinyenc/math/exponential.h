// The exponential and its kin, for scalars and dual numbers. The CPU's vectors overload them.
#pragma once

#include "tinyenc/math/dual.h"

namespace tinyenc::math {

#ifdef __CUDACC_RTC__
TINYENC_FN float exp(float x) { return __expf(x); }
TINYENC_FN double exp(double x) { return ::exp(x); }
TINYENC_FN float exp_minus_one(float x) { return ::expm1f(x); }
TINYENC_FN double exp_minus_one(double x) { return ::expm1(x); }
TINYENC_FN double log_one_plus(double x) { return ::log1p(x); }
TINYENC_FN float reciprocal(float x) { return __fdividef(1, x); }
#else
TINYENC_FN double exp(double x) { return __builtin_exp(x); }
TINYENC_FN double exp_minus_one(double x) { return __builtin_expm1(x); }
TINYENC_FN double log_one_plus(double x) { return __builtin_log1p(x); }
#endif
TINYENC_FN double reciprocal(double x) { return 1 / x; }

/// log(1 + x) in float32 for x in [0, 1], as the series of 2 atanh(x / (2 + x)).
template <class Real>
TINYENC_FN Real log_one_plus(Real x) {
  const Real s = x * reciprocal(x + 2.f), square = s * s;
  Real sum(2.f / 15);
  TINYENC_UNROLL
  for (int power = 13; power > 0; power -= 2) sum = fma(sum, square, Real(2.f / power));
  return sum * s;
}

template <class T>
TINYENC_FN Dual<T> exp(Dual<T> x) {
  const T value = exp(x.value);
  return {value, value * x.tangent};
}

template <class T>
TINYENC_FN Dual<T> exp_minus_one(Dual<T> x) {
  const T value = exp_minus_one(x.value);
  return {value, (value + ScalarOf<T>(1)) * x.tangent};
}

template <class T>
TINYENC_FN Dual<T> log_one_plus(Dual<T> x) {
  return {log_one_plus(x.value), x.tangent * reciprocal(x.value + ScalarOf<T>(1))};
}

template <class T>
TINYENC_FN Dual<T> reciprocal(Dual<T> x) {
  const T value = reciprocal(x.value);
  return {value, -(value * value * x.tangent)};
}

template <class T>
TINYENC_FN Dual<T> sqrt(Dual<T> x) {
  const T value = sqrt(x.value);
  return {value, x.tangent * reciprocal(value + value)};
}

}  // namespace tinyenc::math
