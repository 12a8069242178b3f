// The losses. A denominator that makes a loss relative counts as a constant in its slope.
#pragma once

#include "tinyenc/math/number.h"

namespace tinyenc::math {

enum class LossKind {
  L2,
  RelativeL2,
  RelativeL2Luminance,
  L1,
  RelativeL1,
  Mape,
  Smape,
  CrossEntropy,
  Variance,
  Huber,
  LogL1,
};

#ifdef __CUDACC__
TINYENC_FN float natural_log(float x) { return ::logf(x); }
TINYENC_FN float log_of_one_plus(float x) { return ::log1pf(x); }
#else
TINYENC_FN float natural_log(float x) { return __builtin_logf(x); }
TINYENC_FN float log_of_one_plus(float x) { return __builtin_log1pf(x); }
#endif

/// One output's share of a loss, and the derivative of that share by the prediction.
template <class Real>
struct LossTerm {
  Real value, slope;
};

/// `output(k)` is prediction k of one point. A second colour in outputs 3 to 5 adds to the first.
template <class Output>
TINYENC_FN auto luminance(int n_outputs, Output output) {
  const auto channel = [&](int k) TINYENC_LAMBDA {
    return n_outputs >= 6 ? output(k) + output(k + 3) : output(k);
  };
  return 0.299f * channel(0) + 0.587f * channel(1) + 0.114f * channel(2);
}

/// The term of prediction `p` for target `y`, before it is divided by the density `q`.
template <class Real>
TINYENC_FN LossTerm<Real> loss_term(LossKind kind, Real p, Real y, Real q, Real luminance) {
  const Real d = p - y, size = absolute(d), guard = 0.01f;
  const auto squared = [&](Real c) TINYENC_LAMBDA { return LossTerm<Real>{d * d / c, 2 * d / c}; };
  const auto linear = [&](Real c) TINYENC_LAMBDA { return LossTerm<Real>{size / c, sign(d) / c}; };
  switch (kind) {
    case LossKind::L2:
      return squared(1);
    case LossKind::RelativeL2:
      return squared(p * p + guard);
    case LossKind::RelativeL2Luminance:
      return squared(luminance * luminance + guard);
    case LossKind::L1:
      return linear(1);
    case LossKind::RelativeL1:
      return linear(absolute(p) + guard);
    case LossKind::Mape:
      return linear(absolute(y) + guard);
    case LossKind::Smape:
      return linear((absolute(p) + absolute(y)) / 2 + guard);
    case LossKind::CrossEntropy:
      return {-y * natural_log(p), -y / p};
    case LossKind::Variance:
      return {y * y * (1 / p - 1 / q), -y * y / (p * p)};
    case LossKind::Huber:
      return {select(size > 0.1f, 0.2f * size - 0.01f, d * d),
              select(size > 0.1f, 0.2f * sign(d), 2 * d)};
    default:
      return {log_of_one_plus(size), sign(d) / (1 + size)};
  }
}

}  // namespace tinyenc::math
