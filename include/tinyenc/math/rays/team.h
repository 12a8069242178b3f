// A team is the lanes that work on one ray: part of a warp on a GPU, and one thread on a CPU. The
// maths of rays is written against it, so both back ends run the same code.
//
// A pass is a struct of arrays with `n_teams()`, and `run(team, index)` for each of those. No two
// teams write the same place, and a team sums in a fixed order, so every run gives the same bits.
#pragma once

#include "tinyenc/math/number.h"

namespace tinyenc::math::rays {

/// The team of one lane, which shows what a team provides.
struct Solo {
  static constexpr int size = 1, lane = 0;
  /// The type to compute in, for arrays of `Real`.
  template <class Real>
  using Wide = double;

  /// Bit i is the condition of lane i.
  TINYENC_FN u32 ballot(bool condition) const { return condition; }
  template <class T>
  TINYENC_FN T of_last(T value) const {
    return value;
  }
  /// The value of the lane `distance` before this one, or `absent` if there is none.
  template <class T>
  TINYENC_FN T of_earlier(T /*value*/, int /*distance*/, T absent) const {
    return absent;
  }
  /// Lets each lane read what the others have written.
  TINYENC_FN void synchronize() const {}
};

// These are accurate to the last bits, since their errors add up along a ray.
#ifdef __CUDACC__
#define TINYENC_LIBRARY(name) ::name
TINYENC_FN int count_bits(u32 bits) { return __popc(bits); }
TINYENC_FN int bit_width(u32 bits) { return 32 - __clz(bits); }
#else
#define TINYENC_LIBRARY(name) __builtin_##name
TINYENC_FN int count_bits(u32 bits) { return __builtin_popcount(bits); }
TINYENC_FN int bit_width(u32 bits) { return bits ? 32 - __builtin_clz(bits) : 0; }
#endif
TINYENC_FN float exp(float x) { return TINYENC_LIBRARY(expf)(x); }
TINYENC_FN double exp(double x) { return TINYENC_LIBRARY(exp)(x); }
TINYENC_FN float exp_minus_one(float x) { return TINYENC_LIBRARY(expm1f)(x); }
TINYENC_FN double exp_minus_one(double x) { return TINYENC_LIBRARY(expm1)(x); }
TINYENC_FN float log(float x) { return TINYENC_LIBRARY(logf)(x); }
TINYENC_FN double log(double x) { return TINYENC_LIBRARY(log)(x); }
#undef TINYENC_LIBRARY

template <class T>
TINYENC_FN T lesser(T a, T b) {
  return b < a ? b : a;
}
template <class T>
TINYENC_FN T greater(T a, T b) {
  return b > a ? b : a;
}
TINYENC_FN float infinity() { return bit_cast<float>(0x7f800000u); }
TINYENC_FN float not_a_number() { return bit_cast<float>(0x7fc00000u); }

template <class Team, class T>
TINYENC_FN T sum_up_to_lane(Team team, T value) {
  TINYENC_UNROLL
  for (int distance = 1; distance < Team::size; distance *= 2) {
    value += team.of_earlier(value, distance, T(0));
  }
  return value;
}

template <class Team, class T>
TINYENC_FN T sum_of_lanes(Team team, T value) {
  return team.of_last(sum_up_to_lane(team, value));
}

// Each of these goes along a ray, with one sample in each lane. `next` takes the lane's own term,
// and gives the result of all the samples before it. None subtracts or divides, so an infinite
// term or a factor of 0 does no harm.

template <class T>
struct RunningSum {
  T total = 0;

  template <class Team>
  TINYENC_FN T next(Team team, T term) {
    const T through = total + sum_up_to_lane(team, term);
    const T before = team.of_earlier(through, 1, total);
    total = team.of_last(through);
    return before;
  }
};

/// The recurrence total = factor * total + term.
template <class T>
struct Recurrence {
  T total;

  template <class Team>
  TINYENC_FN T next(Team team, T factor, T term) {
    TINYENC_UNROLL
    for (int distance = 1; distance < Team::size; distance *= 2) {
      term += factor * team.of_earlier(term, distance, T(0));
      factor *= team.of_earlier(factor, distance, T(1));
    }
    const T through = factor * total + term;
    const T before = team.of_earlier(through, 1, total);
    total = team.of_last(through);
    return before;
  }
};

}  // namespace tinyenc::math::rays
