// How a leaf gets its inputs from a point: it picks some columns, and takes them through the boxes
// of the Domains around it. The contraction is that of Barron et al. (2022).
#pragma once

#include "tinyenc/math/dual.h"

namespace tinyenc::math {

/// The most columns that a map picks.
inline constexpr int max_mapped_inputs = 32;

enum class Outside : u32 { Extend, Clamp, Contract, ContractCube };

// A map is a run of 32-bit words:
//
//   n_inputs, n_boxes, and the column of each input
//   for each box: its Outside, a bit for each input that it acts on, and a BoxAxis for each input
//
// The leaf's own inputs come first. Any others only add to the length that a contraction takes.

struct BoxAxis {
  double min, extent;
};

/// The words of a map, in memory.
struct StoredWords {
  static constexpr int capacity = max_mapped_inputs;
  const u32* words;

  TINYENC_FN int n_inputs() const { return int(words[0]); }
  TINYENC_FN int n_boxes() const { return int(words[1]); }
  TINYENC_FN u32 word(int i) const { return words[i]; }
};

/// The words of a map, for a compiler to fold into the code.
template <u32 input_count, u32 box_count, u32... others>
struct ConstantWords {
  static constexpr int capacity = input_count;

  TINYENC_FN constexpr int n_inputs() const { return input_count; }
  TINYENC_FN constexpr int n_boxes() const { return box_count; }
  TINYENC_FN u32 word(int i) const {
    constexpr u32 words[] = {input_count, box_count, others...};
    return words[i];
  }
};

template <class Real, class Plain>
TINYENC_FN Real divided(Real x, Plain divisor) {
  return x / divisor;
}
template <class T, class Plain>
TINYENC_FN Dual<T> divided(Dual<T> x, Plain divisor) {
  return {x.value / divisor, x.tangent / divisor};
}

template <class Real>
TINYENC_FN Real inverse(Real x) {
  return Real(1) / x;
}
template <class T>
TINYENC_FN Dual<T> inverse(Dual<T> x) {
  const T value = inverse(x.value);
  return {value, -(x.tangent * value * value)};
}

template <class Real>
TINYENC_FN Real inverse_root(Real x) {
  return inverse(sqrt(x));
}
template <class T>
TINYENC_FN Dual<T> inverse_root(Dual<T> x) {
  const T value = inverse_root(x.value);
  return {value, x.tangent * value * value * value * ScalarOf<T>(-0.5)};
}

template <class Words>
struct InputMap : Words {
  using Words::capacity;
  using Words::n_boxes;
  using Words::n_inputs;
  using Words::word;

  TINYENC_FN int column(int k) const { return int(word(2 + k)); }
  TINYENC_FN Outside outside(int box) const { return Outside(word(start_of(box))); }
  TINYENC_FN bool acts_on(int box, int k) const { return word(start_of(box) + 1) >> k & 1; }
  TINYENC_FN BoxAxis axis(int box, int k) const {
    const int at = start_of(box) + 2 + 4 * k;
    return {real_at(at), real_at(at + 2)};
  }

  /// Whether the map has second derivatives.
  TINYENC_FN bool is_curved() const {
    for (int box = 0; box < n_boxes(); ++box) {
      if (outside(box) >= Outside::Contract) return true;
    }
    return false;
  }

  /// Turns the picked columns into the leaf's inputs, in place.
  template <class Real>
  TINYENC_FN void apply(Real* x) const {
    TINYENC_UNROLL
    for (int box = 0; box < n_boxes(); ++box) apply_box(box, x);
  }

  /// Turns the gradient of the leaf's inputs into that of the picked columns `x`, in place.
  template <class Real>
  TINYENC_FN void pull_back(const Real* x, Real* gradient) const {
    TINYENC_UNROLL
    for (int box = n_boxes(); box-- > 0;) {
      Real before[capacity + 1] = {};
      TINYENC_UNROLL
      for (int k = 0; k < n_inputs(); ++k) before[k] = x[k];
      TINYENC_UNROLL
      for (int earlier = 0; earlier < n_boxes(); ++earlier) {
        if (earlier < box) apply_box(earlier, before);
      }
      pull_back_box(box, before, gradient);
    }
  }

 private:
  TINYENC_FN int start_of(int box) const { return 2 + n_inputs() + box * (2 + 4 * n_inputs()); }
  TINYENC_FN double real_at(int at) const {
    return bit_cast<double>(u64(word(at + 1)) << 32 | word(at));
  }

  template <class Visit>
  TINYENC_FN void for_each_axis(int box, Visit visit) const {
    TINYENC_UNROLL
    for (int k = 0; k < n_inputs(); ++k) {
      if (acts_on(box, k)) visit(k);
    }
  }

  /// Gives u, or 2u - 1 for a contraction. A corner far from 0 takes two float32 numbers.
  template <class Real>
  TINYENC_FN void normalise(int box, Real* x) const {
    using Scalar = ScalarOf<Real>;
    using Plain = PlainOf<Real>;
    for_each_axis(box, [&](int k) TINYENC_LAMBDA {
      const BoxAxis own = axis(box, k);
      const Scalar high = Scalar(own.min), low = Scalar(own.min - high);
      x[k] = divided(x[k] - Plain(high) - Plain(low), Plain(Scalar(own.extent)));
      if (outside(box) >= Outside::Contract) x[k] = x[k] * Scalar(2) - Scalar(1);
    });
  }

  template <class Real>
  struct Length {
    Real inverse;                ///< of the length, or of 1 if that is more
    PlainOf<Real> longest_axis;  ///< its index, as a real
  };

  template <class Real>
  TINYENC_FN Length<Real> length_of(int box, const Real* v) const {
    using Scalar = ScalarOf<Real>;
    using Plain = PlainOf<Real>;
    const Real one(Scalar(1));
    Real largest = one;
    Plain longest_axis(Scalar(-1));
    for_each_axis(box, [&](int k) TINYENC_LAMBDA {
      const Real size = absolute(v[k]);
      const auto is_larger = primal(size) > primal(largest);
      // The difference is zero, and passes a NaN on.
      largest = select(is_larger, size, largest) + (primal(size) - primal(size));
      longest_axis = select(is_larger, Plain(Scalar(k)), longest_axis);
    });
    if (outside(box) == Outside::ContractCube) return {inverse(largest), longest_axis};

    // In units of the largest coordinate, the squares of a distant point do not overflow.
    const Plain unit = inverse(primal(largest));
    Real squares(Scalar(0));
    for_each_axis(box,
                  [&](int k) TINYENC_LAMBDA { squares = squares + (v[k] * unit) * (v[k] * unit); });
    const auto is_inside = primal(squares) <= unit * unit;
    return {select(is_inside, one, inverse_root(squares) * unit), longest_axis};
  }

  template <class Real>
  TINYENC_FN void apply_box(int box, Real* x) const {
    using Scalar = ScalarOf<Real>;
    normalise(box, x);
    if (outside(box) == Outside::Clamp) {
      for_each_axis(box, [&](int k) TINYENC_LAMBDA { x[k] = clamp(x[k], Scalar(0), Scalar(1)); });
    } else if (outside(box) >= Outside::Contract) {
      const Real s = length_of(box, x).inverse;
      const Real factor = (Scalar(2) - s) * s * Scalar(0.25);
      for_each_axis(box, [&](int k) TINYENC_LAMBDA { x[k] = x[k] * factor + Scalar(0.5); });
    }
  }

  /// It overwrites `x`.
  template <class Real>
  TINYENC_FN void pull_back_box(int box, Real* x, Real* gradient) const {
    using Scalar = ScalarOf<Real>;
    using Plain = PlainOf<Real>;
    const Real zero(Scalar(0));
    normalise(box, x);
    if (outside(box) == Outside::Clamp) {
      for_each_axis(box, [&](int k) TINYENC_LAMBDA {
        gradient[k] = within_unit_interval(primal(x[k]), gradient[k]);
      });
    } else if (outside(box) >= Outside::Contract) {
      const Length<Real> length = length_of(box, x);
      const Real s = length.inverse, factor = (Scalar(2) - s) * s * Scalar(0.5);
      // The gradient of the length, which reaches every axis through the common factor.
      Real of_length = zero;
      for_each_axis(
          box, [&](int k) TINYENC_LAMBDA { of_length = of_length + gradient[k] * (x[k] * s); });
      of_length = of_length * (s - Scalar(1)) * s;
      for_each_axis(box, [&](int k) TINYENC_LAMBDA {
        Real slope = x[k] * s;
        if (outside(box) == Outside::ContractCube) {
          const auto is_longest = absolute(length.longest_axis - Scalar(k)) < Scalar(0.5);
          slope = select(is_longest, Real(sign(primal(x[k]))), zero);
        }
        gradient[k] = gradient[k] * factor + of_length * slope;
      });
    }
    for_each_axis(box, [&](int k) TINYENC_LAMBDA {
      gradient[k] = divided(gradient[k], Plain(Scalar(axis(box, k).extent)));
    });
  }
};

using StoredInputMap = InputMap<StoredWords>;
template <u32... words>
using ConstantInputMap = InputMap<ConstantWords<words...>>;
/// For a leaf that reads a range of columns as they are.
using NoInputMap = ConstantInputMap<0, 0>;

}  // namespace tinyenc::math
