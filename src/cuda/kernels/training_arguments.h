// What the host passes to the kernels of training, besides the structs of math/optimizer.h.
#pragma once

#include "cuda/kernels/arguments.h"
#include "tinyenc/math/optimizer.h"

namespace tinyenc::cuda {

/// A thread of the loss reads this many outputs before it writes any, to keep memory busy.
inline constexpr int loss_terms_per_thread = 4;
/// A kernel's constant `wrappers` holds the kind of each wrapper in this many bits.
inline constexpr int bits_per_wrapper = 4;

struct LossArguments {
  Matrix prediction, target, pdf, gradient;
  long long size;  ///< points times outputs
  float weight;
  float* partial_sums;
  bool adds_to_sums;
};

/// Each block writes the sum of `factor` times its share of the values.
struct SumArguments {
  const float* values;
  long long size;
  float factor;
  float* sums;
};

struct NovogradArguments {
  math::Segment segment;
  float* partial_sums;
  int n_partial_sums;
};

struct RoundingArguments {
  const float* values;
  unsigned short* rounded;
  long long size;
};

}  // namespace tinyenc::cuda
