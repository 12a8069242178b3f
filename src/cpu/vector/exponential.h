// The vector forms of what math/exponential.h has for scalars.
#pragma once

#include "cpu/vector/simd.h"

#ifndef TINYENC_FLOAT64

namespace tinyenc::cpu::TINYENC_CPU_PATH {

/// exp(x) as (1 + fraction) * 2^exponent.
struct SplitExponential {
  Real fraction;
  Ints exponent;

  TINYENC_FN explicit SplitExponential(Real x) {
    // Adding 1.5 * 2^23 rounds to a whole number, and leaves that number in the low bits.
    constexpr float rounder = 0x1.8p23f, ln2_high = 0x1.62e4p-1f, ln2_low = 0x1.7f7d1cp-20f;
    const Real shifted = x * 1.44269504f + rounder, whole = shifted - rounder;
    exponent = Ints(Unsigneds(shifted.lanes) - math::bit_cast<u32>(rounder));
    const Real rest = (x - whole * ln2_high) - whole * ln2_low;
    constexpr float terms[] = {1.f / 720, 1.f / 120, 1.f / 24, 1.f / 6, 1.f / 2, 1.f};
    Real series = 1.f / 5040;
    for (const float term : terms) series = multiply_add(series, rest, term);
    fraction = series * rest;
  }
};

TINYENC_FN Real power_of_two(Ints exponent) {
  return Real(Floats((Unsigneds(exponent) + 127) << 23));
}

TINYENC_FN Real exp(Real x) {
  // Two factors reach the results that are subnormal or infinite.
  const SplitExponential split(math::clamp(x, -104, 89));
  const Ints half = split.exponent >> 1;
  return (split.fraction + 1.f) * power_of_two(half) * power_of_two(split.exponent - half);
}

/// For x of at most 0.
TINYENC_FN Real exp_minus_one(Real x) {
  const SplitExponential split(math::clamp(x, -87, 0));
  const Real power = power_of_two(split.exponent);
  return split.fraction * power + (power - 1.f);
}

TINYENC_FN Real reciprocal(Real x) { return Real(1.f) / x; }

}  // namespace tinyenc::cpu::TINYENC_CPU_PATH

#endif
