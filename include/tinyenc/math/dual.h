#pragma once

#include "tinyenc/math/number.h"

namespace tinyenc::math {

/// A value and its derivative along one direction. Nested, it gives second derivatives.
template <class T>
struct Dual {
  using Scalar = ScalarOf<T>;
  using Plain = PlainOf<T>;
  using Index = IndexOf<T>;

  T value, tangent;

  Dual() = default;
  TINYENC_FN Dual(T value_, T tangent_) : value(value_), tangent(tangent_) {}
  TINYENC_FN explicit Dual(Plain constant) : value(constant), tangent(Scalar(0)) {}

  friend TINYENC_FN Dual operator-(Dual a) { return {-a.value, -a.tangent}; }
  friend TINYENC_FN Dual operator+(Dual a, Dual b) {
    return {a.value + b.value, a.tangent + b.tangent};
  }
  friend TINYENC_FN Dual operator-(Dual a, Dual b) {
    return {a.value - b.value, a.tangent - b.tangent};
  }
  friend TINYENC_FN Dual operator*(Dual a, Dual b) {
    return {a.value * b.value, a.tangent * b.value + a.value * b.tangent};
  }

  // Constants have overloads of their own, since IEEE rules keep a product with zero in the code.
  friend TINYENC_FN Dual operator+(Dual a, Plain b) { return {a.value + b, a.tangent}; }
  friend TINYENC_FN Dual operator-(Dual a, Plain b) { return {a.value - b, a.tangent}; }
  friend TINYENC_FN Dual operator-(Plain a, Dual b) { return {a - b.value, -b.tangent}; }
  friend TINYENC_FN Dual operator*(Dual a, Plain b) { return {a.value * b, a.tangent * b}; }

  friend TINYENC_FN Dual fma(Dual a, Plain b, Plain c) {
    return {fma(a.value, b, c), a.tangent * b};
  }
  friend TINYENC_FN Dual fma(Dual a, Dual b, Plain c) {
    return {fma(a.value, b.value, c), a.tangent * b.value + a.value * b.tangent};
  }
  friend TINYENC_FN Dual fma(Dual a, Plain b, Dual c) {
    return {fma(a.value, b, c.value), fma(a.tangent, b, c.tangent)};
  }

  using Mask = decltype(Plain() < Plain());
  friend TINYENC_FN Dual select(Mask condition, Dual if_true, Dual if_false) {
    return {select(condition, if_true.value, if_false.value),
            select(condition, if_true.tangent, if_false.tangent)};
  }
};

template <class T>
TINYENC_FN PlainOf<T> primal(Dual<T> x) {
  return primal(x.value);
}

/// The derivative of the highest order that a number carries: what a loop stores.
template <class Real>
TINYENC_FN Real highest_order(Real x) {
  return x;
}
template <class T>
TINYENC_FN PlainOf<T> highest_order(Dual<T> x) {
  return highest_order(x.tangent);
}

/// `Real`, with a derivative if `directed`.
template <class Real, bool directed>
struct Along {
  using Number = Real;
  static TINYENC_FN Number make(Real value, Real /*tangent*/) { return value; }
};
template <class Real>
struct Along<Real, true> {
  using Number = Dual<Real>;
  static TINYENC_FN Number make(Real value, Real tangent) { return {value, tangent}; }
};

}  // namespace tinyenc::math
