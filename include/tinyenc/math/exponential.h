// The exponential and its kin, for scalars and dual numbers. The CPU's vectors overload them.
#pragma once

#include "tinyenc/math/dual.h"

namespace tinyenc::math {

#ifdef __CUDACC__
// Each of a GPU's own approximations is one instruction, and good to about 2^-22.
#define TINYENC_APPROXIMATION(name, instruction)          \
  TINYENC_FN float name(float x) {                        \
    asm(instruction ".approx.ftz.f32 %0, %0;" : "+f"(x)); \
    return x;                                             \
  }
TINYENC_APPROXIMATION(exp2, "ex2")
TINYENC_APPROXIMATION(log2, "lg2")
TINYENC_APPROXIMATION(reciprocal, "rcp")
#undef TINYENC_APPROXIMATION

TINYENC_FN float exp(float x) { return exp2(x * 1.44269504f); }
TINYENC_FN double exp(double x) { return ::exp(x); }
/// For x of at most 0.
TINYENC_FN float exp_minus_one(float x) {
  return x > -0x1p-5f ? x * fma(fma(x, 1.f / 6, 0.5f), x, 1.f) : exp(x) - 1;
}
TINYENC_FN double exp_minus_one(double x) { return ::expm1(x); }
TINYENC_FN double log_one_plus(double x) { return ::log1p(x); }
/// For x in [0, 1]. Near 0, where the sum would round x away, it takes the start of the series.
TINYENC_FN float log_one_plus(float x) {
  return x < 0x1p-7f ? x * fma(x, -0.5f, 1.f) : log2(1 + x) * 0.693147181f;
}
#else
TINYENC_FN double exp(double x) { return __builtin_exp(x); }
TINYENC_FN double exp_minus_one(double x) { return __builtin_expm1(x); }
TINYENC_FN double log_one_plus(double x) { return __builtin_log1p(x); }
#endif
TINYENC_FN double reciprocal(double x) { return 1 / x; }

/// factor * log(1 + x) / x for x in [0, 1], to 7e-5 of its value, which 16 bits do not resolve.
TINYENC_FN float coarse_log_ratio(float x, float factor) {
  const float high =
      fma(fma(x, 0.04310585f * factor, -0.16136234f * factor), x, 0.30922439f * factor);
  return fma(fma(high, x, -0.49777444f * factor), x, factor);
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
