// The number type of one CPU path: `Real` holds `n_lanes` values of `Scalar`.
// This folder is compiled once a path, into the namespace TINYENC_CPU_PATH. It calls no inline
// function from outside that the linker could merge with another path's copy.
#pragma once

#include "tinyenc/math/number.h"

#ifdef __SSE2__
// GCC 12 warns about the undefined registers in its own AVX-512 intrinsics.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#ifdef __AVX2__
#include <immintrin.h>
#endif
#pragma GCC diagnostic pop
#endif

// Every 64-bit ARM processor has NEON, so there the path that needs no check at run time uses it.
#if defined(__aarch64__) && !defined(TINYENC_FLOAT64)
#define TINYENC_NEON
#include <arm_neon.h>
#endif

namespace tinyenc::cpu::TINYENC_CPU_PATH {

using math::u32;
using math::u64;

/// Whether this is the best path of some common processor, and so worth a longer build.
#if defined(__AVX2__) || defined(TINYENC_NEON)
inline constexpr bool is_fast_path = true;
#else
inline constexpr bool is_fast_path = false;
#endif

#ifdef TINYENC_FLOAT64

using Scalar = double;
using Real = double;
using Index = u32;
inline constexpr int n_lanes = 1;

TINYENC_FN u64 to_bits(bool mask) { return mask; }
using math::select;

#else

#if defined(__AVX512F__)
inline constexpr int n_lanes = 16;
#elif defined(__AVX2__)
inline constexpr int n_lanes = 8;
#else
inline constexpr int n_lanes = 4;
#endif

using Scalar = float;
using Floats = float __attribute__((vector_size(4 * n_lanes)));
using Ints = int __attribute__((vector_size(4 * n_lanes)));
using Unsigneds = u32 __attribute__((vector_size(4 * n_lanes)));

struct Mask {
  Ints lanes;
};

#define TINYENC_OPERATOR(Result, Operand, op) \
  friend TINYENC_FN Result operator op(Operand a, Operand b) { return Result{a.lanes op b.lanes}; }

struct Index {
  Unsigneds lanes;

  Index() = default;
  TINYENC_FN Index(u32 value) : lanes(value - Unsigneds{}) {}
  TINYENC_FN explicit Index(Unsigneds values) : lanes(values) {}

  TINYENC_OPERATOR(Index, Index, +)
  TINYENC_OPERATOR(Index, Index, -)
  TINYENC_OPERATOR(Index, Index, *)
  TINYENC_OPERATOR(Index, Index, &)
  TINYENC_OPERATOR(Index, Index, |)
  TINYENC_OPERATOR(Index, Index, ^)
  TINYENC_OPERATOR(Mask, Index, ==)
  TINYENC_OPERATOR(Mask, Index, <)
};

struct Real {
  using Scalar = float;
  using Plain = Real;
  using Index = TINYENC_CPU_PATH::Index;

  Floats lanes;

  Real() = default;
  TINYENC_FN Real(float value) : lanes(value - Floats{}) {}
  TINYENC_FN explicit Real(Floats values) : lanes(values) {}

  friend TINYENC_FN Real operator-(Real a) { return Real(-a.lanes); }
  TINYENC_OPERATOR(Real, Real, +)
  TINYENC_OPERATOR(Real, Real, -)
  TINYENC_OPERATOR(Real, Real, *)
  TINYENC_OPERATOR(Real, Real, /)
  TINYENC_OPERATOR(Mask, Real, <)
  TINYENC_OPERATOR(Mask, Real, >)
  TINYENC_OPERATOR(Mask, Real, <=)
};

#undef TINYENC_OPERATOR

TINYENC_FN Real select(Mask m, Real a, Real b) { return Real(m.lanes ? a.lanes : b.lanes); }
TINYENC_FN Index select(Mask m, Index a, Index b) { return Index(m.lanes ? a.lanes : b.lanes); }
TINYENC_FN Index min(Index a, Index b) { return Index(a.lanes < b.lanes ? a.lanes : b.lanes); }
TINYENC_FN Mask signed_less(Index a, Index b) { return {Ints(a.lanes) < Ints(b.lanes)}; }
TINYENC_FN Real to_single(Real x) { return x; }

template <class Result, class Function>
TINYENC_FN Result for_each_lane(Function function) {
  Result result(0);
  for (int lane = 0; lane < n_lanes; ++lane) result.lanes[lane] = function(lane);
  return result;
}

TINYENC_FN Real sqrt(Real x) {
#ifdef TINYENC_NEON
  return Real(vsqrtq_f32(x.lanes));
#else
  return for_each_lane<Real>([&](int i) TINYENC_LAMBDA { return math::sqrt(x.lanes[i]); });
#endif
}

template <int max_count, class Function>
__attribute__((noinline)) Index apply_to_scalars(const Index* values, int count,
                                                 Function function) {
  return for_each_lane<Index>([&](int lane) {
    u32 scalars[max_count] = {};
    for (int i = 0; i < count; ++i) scalars[i] = values[i].lanes[lane];
    return function(scalars);
  });
}

#ifdef __AVX2__

#ifdef __AVX512F__
using Register = __m512i;
TINYENC_FN Real floor(Real x) { return Real(_mm512_roundscale_ps(x.lanes, _MM_FROUND_FLOOR)); }
TINYENC_FN Real round(Real x) { return Real(_mm512_roundscale_ps(x.lanes, _MM_FROUND_NINT)); }
TINYENC_FN Real fma(Real a, Real b, Real c) {
  return Real(_mm512_fmadd_ps(a.lanes, b.lanes, c.lanes));
}
/// Lanes are counted modulo their number.
TINYENC_FN Real shuffle(Real x, Index lanes) {
  return Real(_mm512_permutexvar_ps(Register(lanes.lanes), x.lanes));
}
TINYENC_FN Register truncate(Real x) { return _mm512_cvttps_epi32(x.lanes); }
TINYENC_FN Register multiply_even(Register a, Register b) { return _mm512_mul_epu32(a, b); }
TINYENC_FN u64 to_bits(Mask mask) { return _mm512_movepi32_mask(Register(mask.lanes)); }
#else
using Register = __m256i;
TINYENC_FN Real floor(Real x) { return Real(_mm256_round_ps(x.lanes, _MM_FROUND_FLOOR)); }
TINYENC_FN Real round(Real x) { return Real(_mm256_round_ps(x.lanes, _MM_FROUND_NINT)); }
TINYENC_FN Real fma(Real a, Real b, Real c) {
  return Real(_mm256_fmadd_ps(a.lanes, b.lanes, c.lanes));
}
TINYENC_FN Real shuffle(Real x, Index lanes) {
  return Real(_mm256_permutevar8x32_ps(x.lanes, Register(lanes.lanes)));
}
TINYENC_FN Register truncate(Real x) { return _mm256_cvttps_epi32(x.lanes); }
TINYENC_FN Register multiply_even(Register a, Register b) { return _mm256_mul_epu32(a, b); }
TINYENC_FN u64 to_bits(Mask mask) { return u32(_mm256_movemask_ps(__m256(mask.lanes))); }
#endif

TINYENC_FN Index wrap_to_index(Real whole) {
  return Index(Unsigneds(truncate(fma(round(whole * 0x1p-32f), -0x1p32f, whole))));
}

TINYENC_FN Index multiply_high(Index a, Index b) {
  using Pairs = u64 __attribute__((vector_size(4 * n_lanes)));
  const auto even = Pairs(multiply_even(Register(a.lanes), Register(b.lanes)));
  const auto odd =
      Pairs(multiply_even(Register(Pairs(a.lanes) >> 32), Register(Pairs(b.lanes) >> 32)));
  return Index(Unsigneds(even >> 32 | (odd & 0xffffffff00000000)));
}

#elif defined(TINYENC_NEON)

TINYENC_FN Real floor(Real x) { return Real(vrndmq_f32(x.lanes)); }
TINYENC_FN Real round(Real x) { return Real(vrndnq_f32(x.lanes)); }
TINYENC_FN Real fma(Real a, Real b, Real c) { return Real(vfmaq_f32(c.lanes, a.lanes, b.lanes)); }
TINYENC_FN u64 to_bits(Mask mask) { return u32(vaddvq_s32(mask.lanes & Ints{1, 2, 4, 8})); }

TINYENC_FN Index wrap_to_index(Real whole) {
  // The rest lies in [-2^31, 2^31]. ARM's conversion saturates, which leaves 2^31 short by one.
  const Real rest = fma(round(whole * 0x1p-32f), -0x1p32f, whole);
  const Unsigneds all_ones_at_top = vceqq_f32(rest.lanes, Real(0x1p31f).lanes);
  return Index(Unsigneds(vcvtq_s32_f32(rest.lanes)) - all_ones_at_top);
}

TINYENC_FN Index multiply_high(Index a, Index b) {
  const auto first_two = Unsigneds(vmull_u32(vget_low_u32(a.lanes), vget_low_u32(b.lanes)));
  const auto last_two = Unsigneds(vmull_high_u32(a.lanes, b.lanes));
  return Index(vuzp2q_u32(first_two, last_two));
}

#else  // Any other processor takes the lanes one at a time.

TINYENC_FN Real floor(Real x) {
  return for_each_lane<Real>([&](int i) TINYENC_LAMBDA { return math::floor(x.lanes[i]); });
}
TINYENC_FN Real fma(Real a, Real b, Real c) {
  return for_each_lane<Real>(
      [&](int i) TINYENC_LAMBDA { return math::fma(a.lanes[i], b.lanes[i], c.lanes[i]); });
}
TINYENC_FN Index multiply_high(Index a, Index b) {
  return for_each_lane<Index>(
      [&](int i) TINYENC_LAMBDA { return math::multiply_high(a.lanes[i], b.lanes[i]); });
}
TINYENC_FN u64 to_bits(Mask mask) {
  u64 bits = 0;
  for (int lane = 0; lane < n_lanes; ++lane) bits |= u64(mask.lanes[lane] & 1) << lane;
  return bits;
}
TINYENC_FN Index wrap_to_index(Real whole) {
  // Two halves of 16 bits, which convert with no overflow; NaN and the infinities become 0.
  const Real high = floor(whole * 0x1p-16f);
  const auto half = [](Real all, Real upper) TINYENC_LAMBDA {
    const Real rest = all - upper * 0x1p16f;
    return Index(Unsigneds(__builtin_convertvector(select(rest > 0.f, rest, 0.f).lanes, Ints)));
  };
  return half(whole, high) + half(high, floor(high * 0x1p-16f)) * 0x10000u;
}

#endif
#endif

/// Fused only where that is one instruction, for sums whose last bit need not match across
/// machines.
TINYENC_FN Real multiply_add(Real a, Real b, Real c) {
#if defined(__FP_FAST_FMAF) || defined(__FMA__) || defined(__ARM_FEATURE_FMA)
  using math::fma;
  return fma(a, b, c);
#else
  return a * b + c;
#endif
}

/// A vector where it is stored. Through memcpy, GCC may move one in halves, by way of the stack.
template <class Vector>
struct __attribute__((packed, may_alias)) LanesInMemory {
  decltype(Vector::lanes) lanes;
};

template <class Vector, class Element>
TINYENC_FN Vector load(const Element* elements) {
  Vector vector;
  if constexpr (requires { vector.lanes; }) {
    vector.lanes = reinterpret_cast<const LanesInMemory<Vector>*>(elements)->lanes;
  } else {
    __builtin_memcpy(static_cast<void*>(&vector), elements, sizeof vector);
  }
  return vector;
}

template <class Vector, class Element>
TINYENC_FN void store(Element* elements, Vector vector) {
  if constexpr (requires { vector.lanes; }) {
    reinterpret_cast<LanesInMemory<Vector>*>(elements)->lanes = vector.lanes;
  } else {
    __builtin_memcpy(static_cast<void*>(elements), &vector, sizeof vector);
  }
}

}  // namespace tinyenc::cpu::TINYENC_CPU_PATH
