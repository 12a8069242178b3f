// A network's activations, each in a form that neither overflows nor cancels. On dual numbers the
// slope's tangent is the second derivative.
#pragma once

#include "tinyenc/activation.h"
#include "tinyenc/math/exponential.h"
#include "tinyenc/math/trigonometry.h"

namespace tinyenc::math {

/// An activation that is not curved keeps the sign of its input, so its slope can be read off its
/// output. A curved one's slopes have to be kept for the backward pass.
TINYENC_FN constexpr bool is_curved(Activation kind) {
  return kind != Activation::None && kind != Activation::ReLU && kind != Activation::LeakyReLU;
}

/// `gradient` times the slope of an activation that is not curved, at an input or an output. At the
/// kink it takes the slope on the left. A NaN stays NaN.
template <Activation kind, class Plain, class Real>
TINYENC_FN Real times_straight_slope(Plain at, Real gradient) {
  using Scalar = ScalarOf<Real>;
  if constexpr (kind == Activation::None) {
    return gradient;
  } else {
    const Real on_left = kind == Activation::ReLU ? Real(Scalar(0)) : gradient * Scalar(0.01);
    return select(at <= Scalar(0), on_left, gradient);
  }
}

template <class Real>
struct Activated {
  Real value, slope;
};

template <class Real>
struct Logistic {
  Real decay;       ///< exp(-abs(z))
  Real value;       ///< 1 / (1 + exp(-z))
  Real complement;  ///< 1 - value
};

template <class Real>
TINYENC_FN Logistic<Real> logistic(Real z) {
  const auto is_negative = primal(z) < ScalarOf<Real>(0);
  const Real decay = exp(select(is_negative, z, -z));
  const Real larger = reciprocal(decay + ScalarOf<Real>(1)), smaller = decay * larger;
  return {decay, select(is_negative, smaller, larger), select(is_negative, larger, smaller)};
}

template <Activation kind, class Real>
TINYENC_FN Activated<Real> activate(Real z) {
  using Scalar = ScalarOf<Real>;
  const Scalar one = 1;
  [[maybe_unused]] const auto is_negative = primal(z) < Scalar(0);
  if constexpr (!is_curved(kind)) {
    return {times_straight_slope<kind>(primal(z), z),
            times_straight_slope<kind>(primal(z), Real(one))};
  } else if constexpr (kind == Activation::Exponential) {
    const Real value = exp(z);
    return {value, value};
  } else if constexpr (kind == Activation::Sine) {
    const SinCos<Real> wave = sincos_pi(z * Scalar(1 / pi));
    return {wave.sin, wave.cos};
  } else if constexpr (kind == Activation::Sigmoid) {
    const Logistic<Real> s = logistic(z);
    return {s.value, s.value * s.complement};
  } else if constexpr (kind == Activation::Tanh) {
    const Real m = exp_minus_one(select(is_negative, z, -z) * Scalar(2));
    const Real below_zero = m * reciprocal(m + Scalar(2));
    return {select(is_negative, below_zero, -below_zero), one - below_zero * below_zero};
  } else if constexpr (kind == Activation::SiLU) {
    const Logistic<Real> s = logistic(z);
    const Real value = z * s.value;
    return {value, s.value + value * s.complement};
  } else if constexpr (kind == Activation::Softplus) {
    const Logistic<Real> s = logistic(z * Scalar(10));
    const Real excess = log_one_plus(s.decay) * Scalar(0.1);
    return {select(is_negative, excess, z + excess), s.value};
  } else {
    static_assert(kind == Activation::Squareplus);
    const Real half = clamp(select(is_negative, -z, z) * Scalar(0.5), 0, Scalar(1e18));
    const Real root = sqrt(half * half + Scalar(0.01));
    const Real excess = reciprocal(root + half) * Scalar(0.01);
    const Real left_slope = excess * reciprocal(root + root);
    return {select(is_negative, excess, z + excess),
            select(is_negative, left_slope, one - left_slope)};
  }
}

}  // namespace tinyenc::math
