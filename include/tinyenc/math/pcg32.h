#pragma once

#include "tinyenc/math/number.h"

namespace tinyenc::math {

/// O'Neill's PCG XSH-RR 64/32, on the stream that tiny-cuda-nn uses.
class Pcg32 {
 public:
  TINYENC_FN explicit Pcg32(u64 seed) : state_((increment + seed) * multiplier + increment) {}

  TINYENC_FN u32 next() {
    const u32 mixed = u32(((state_ >> 18) ^ state_) >> 27);
    const u32 rotation = u32(state_ >> 59);
    state_ = state_ * multiplier + increment;
    return (mixed >> rotation) | (mixed << (-rotation & 31));
  }

  /// Uniform in [0, 1).
  TINYENC_FN float next_float() { return float(next() >> 9) * 0x1p-23f; }

  /// Skips draws in logarithmic time, by squaring the step.
  TINYENC_FN void skip(u64 n_draws) {
    for (u64 factor = multiplier, addend = increment; n_draws != 0; n_draws >>= 1) {
      if (n_draws & 1) state_ = state_ * factor + addend;
      addend *= factor + 1;
      factor *= factor;
    }
  }

 private:
  static constexpr u64 multiplier = 6364136223846793005ull;
  static constexpr u64 increment = 3;
  u64 state_;
};

}  // namespace tinyenc::math
