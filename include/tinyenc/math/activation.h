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

/// Turns the gradient after an activation into that before it. `kept` is its slope if it is curved,
/// and else its input or its output. At a kink it takes the slope on the left. A NaN stays NaN.
template <Activation kind, class Real, class Kept>
TINYENC_FN Real pull_back(Real gradient, [[maybe_unused]] Kept kept,
                          [[maybe_unused]] double constant) {
  using Scalar = ScalarOf<Real>;
  if constexpr (is_curved(kind)) {
    return gradient * kept;
  } else if constexpr (kind == Activation::None) {
    return gradient;
  } else {
    const Real on_left = kind == Activation::ReLU ? Real(Scalar(0)) : gradient * Scalar(constant);
    return select(primal(kept) <= Scalar(0), on_left, gradient);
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
  const Real decay = exp(-absolute(z));
  const Real larger = reciprocal(decay + ScalarOf<Real>(1)), smaller = decay * larger;
  return {decay, select(is_negative, smaller, larger), select(is_negative, larger, smaller)};
}

/// A float that `is_coarse` will be rounded to 16 bits.
template <Activation kind, bool is_coarse = false, class Real>
TINYENC_FN Activated<Real> activate(Real z, [[maybe_unused]] double constant) {
  using Scalar = ScalarOf<Real>;
  const Scalar one = 1;
  [[maybe_unused]] const auto is_negative = primal(z) < Scalar(0);
  if constexpr (!is_curved(kind)) {
    return {pull_back<kind>(z, z, constant), pull_back<kind>(Real(one), z, constant)};
  } else if constexpr (kind == Activation::Exponential) {
    const Real value = exp(z);
    return {value, value};
  } else if constexpr (kind == Activation::Sine) {
    const SinCos<Real> wave = sincos_pi(z * Scalar(constant / pi));
    return {wave.sin, wave.cos * Scalar(constant)};
  } else if constexpr (kind == Activation::Sigmoid) {
    const Logistic<Real> s = logistic(z);
    return {s.value, s.value * s.complement};
  } else if constexpr (kind == Activation::Tanh) {
    const Real m = exp_minus_one(absolute(z) * Scalar(-2));
    const Real below_zero = m * reciprocal(m + Scalar(2));
    return {select(is_negative, below_zero, -below_zero), one - below_zero * below_zero};
  } else if constexpr (kind == Activation::SiLU) {
    const Logistic<Real> s = logistic(z);
    const Real value = z * s.value;
    return {value, s.value + value * s.complement};
  } else if constexpr (kind == Activation::Softplus) {
    const Logistic<Real> s = logistic(z * Scalar(constant));
    const Real ramp = select(is_negative, Real(Scalar(0)), z);
    if constexpr (is_coarse) {
      return {fma(coarse_log_ratio(s.decay, Scalar(1 / constant)), s.decay, ramp), s.value};
    }
    return {fma(log_one_plus(s.decay), PlainOf<Real>(Scalar(1 / constant)), ramp), s.value};
  } else {
    static_assert(kind == Activation::Squareplus, "This activation has no formula yet.");
    const Real half = clamp(absolute(z) * Scalar(0.5), 0, Scalar(1e18));
    const Real root = sqrt(half * half + Scalar(0.01));
    const Real excess = reciprocal(root + half) * Scalar(0.01);
    const Real left_slope = excess * reciprocal(root + root);
    return {select(is_negative, excess, z + excess),
            select(is_negative, left_slope, one - left_slope)};
  }
}

/// An activation in generated code. C++17 takes no real as a template's argument, so it takes bits.
template <Activation kind_, u64 constant_bits>
struct KnownActivation {
  static constexpr Activation kind = kind_;
  static constexpr bool is_curved = math::is_curved(kind);

  template <bool is_coarse = false, class Real>
  static TINYENC_FN Activated<Real> at(Real z) {
    return activate<kind, is_coarse>(z, bit_cast<double>(constant_bits));
  }
  template <class Real>
  static TINYENC_FN Real pull_back(Real gradient, Real kept) {
    return math::pull_back<kind>(gradient, kept, bit_cast<double>(constant_bits));
  }
};

}  // namespace tinyenc::math
