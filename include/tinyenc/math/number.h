// The operations that the maths is written in, for scalars. Vector and dual types overload them.
// These headers are freestanding: NVRTC compiles them with no standard library, which is quicker.
#pragma once

// Always inlining also keeps the linker from giving an AVX-512 copy to a baseline caller.
#define TINYENC_PRAGMA(text) _Pragma(#text)
#ifdef __CUDACC__
#define TINYENC_FN __device__ __forceinline__
#define TINYENC_LAMBDA
#define TINYENC_UNROLL TINYENC_PRAGMA(unroll)
#define TINYENC_UNROLL_BY(count) TINYENC_PRAGMA(unroll count)
#else
#define TINYENC_FN inline __attribute__((always_inline))
#define TINYENC_LAMBDA __attribute__((always_inline))
#define TINYENC_UNROLL
#define TINYENC_UNROLL_BY(count)
#endif

namespace tinyenc::math {

using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;

/// A number type names its `Scalar` (float or double), itself without derivatives (`Plain`), and
/// the wrapping 32-bit integers that go with it (`Index`).
template <class Real>
struct Traits {
  using Scalar = typename Real::Scalar;
  using Plain = typename Real::Plain;
  using Index = typename Real::Index;
};

template <class Real>
struct ScalarTraits {
  using Scalar = Real;
  using Plain = Real;
  using Index = u32;
};
template <>
struct Traits<float> : ScalarTraits<float> {};
template <>
struct Traits<double> : ScalarTraits<double> {};

template <class Real>
using ScalarOf = typename Traits<Real>::Scalar;
template <class Real>
using PlainOf = typename Traits<Real>::Plain;
template <class Real>
using IndexOf = typename Traits<Real>::Index;

inline constexpr double pi = 3.14159265358979323846;

/// NVRTC 12 has no built-in for this.
template <class To, class From>
TINYENC_FN To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
#ifdef __CUDACC__
  To to;
  ::memcpy(&to, &from, sizeof to);
  return to;
#else
  return __builtin_bit_cast(To, from);
#endif
}

/// A number without its derivatives.
template <class Real>
TINYENC_FN Real primal(Real x) {
  return x;
}

template <class T>
TINYENC_FN T select(bool condition, T if_true, T if_false) {
  return condition ? if_true : if_false;
}

#ifdef __CUDACC__
TINYENC_FN float floor(float x) { return ::floorf(x); }
TINYENC_FN double floor(double x) { return ::floor(x); }
TINYENC_FN float sqrt(float x) { return ::sqrtf(x); }
TINYENC_FN double sqrt(double x) { return ::sqrt(x); }
TINYENC_FN float fma(float a, float b, float c) { return ::fmaf(a, b, c); }
TINYENC_FN double fma(double a, double b, double c) { return ::fma(a, b, c); }
TINYENC_FN u32 multiply_high(u32 a, u32 b) { return __umulhi(a, b); }
#else
TINYENC_FN float floor(float x) { return __builtin_floorf(x); }
TINYENC_FN double floor(double x) { return __builtin_floor(x); }
TINYENC_FN float sqrt(float x) { return __builtin_sqrtf(x); }
TINYENC_FN double sqrt(double x) { return __builtin_sqrt(x); }
TINYENC_FN float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
TINYENC_FN double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
TINYENC_FN u32 multiply_high(u32 a, u32 b) { return u32(u64(a) * b >> 32); }
#endif

TINYENC_FN u32 min(u32 a, u32 b) { return a < b ? a : b; }
TINYENC_FN bool signed_less(u32 a, u32 b) { return int(a) < int(b); }

/// Rounds to float32 and keeps the type.
TINYENC_FN float to_single(float x) { return x; }
TINYENC_FN double to_single(double x) { return float(x); }

/// A whole number modulo 2^32; 0 for NaN and the infinities.
template <class Real>
TINYENC_FN u32 wrap_to_index(Real whole) {
  if (whole > Real(-0x1p31) && whole < Real(0x1p31)) return u32(int(whole));
  const Real rest = whole - floor(whole * Real(0x1p-32)) * Real(0x1p32);
  return rest == rest ? u32(rest) : 0;
}

/// 2^exponent, for an exponent that float32 holds.
TINYENC_FN float power_of_two(int exponent) { return bit_cast<float>(u32(127 + exponent) << 23); }

/// Applies a function of `count` integers that has no vector form.
template <int max_count, class Function>
TINYENC_FN u32 apply_to_scalars(const u32* values, int /*count*/, Function function) {
  return function(values);
}

/// At 0, a dual number takes the slope on the right.
template <class Real>
TINYENC_FN Real absolute(Real x) {
  return select(primal(x) < ScalarOf<Real>(0), -x, x);
}

#ifdef __CUDACC__
TINYENC_FN float absolute(float x) { return ::fabsf(x); }
#endif

/// Zero counts as positive, as it does in tiny-cuda-nn.
template <class Real>
TINYENC_FN Real sign(Real x) {
  return select(x < Real(0), Real(-1), Real(1));
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
TINYENC_FN float clamp(float x, float low, float high) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(low));
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(high));
  return x;
}
#endif

/// NaN stays NaN.
template <class Real>
TINYENC_FN Real clamp(Real x, ScalarOf<Real> low, ScalarOf<Real> high) {
  return select(primal(x) < low, Real(low), select(primal(x) > high, Real(high), x));
}

/// `slope` where clamping x to [0, 1] leaves it as it is, and else zero.
template <class Plain, class Real>
TINYENC_FN Real within_unit_interval(Plain x, Real slope) {
  using Scalar = ScalarOf<Real>;
  const Real zero(Scalar(0));
  return select(x < Scalar(0), zero, select(x > Scalar(1), zero, slope));
}

}  // namespace tinyenc::math
