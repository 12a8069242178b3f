// The multiresolution grid of Müller, Evans, Schied and Keller (2022).
#pragma once

#include "tinyenc/math/pcg32.h"
#include "tinyenc/math/table.h"

namespace tinyenc::math {

struct Grid {
  static constexpr int max_dims = 7;
  static constexpr bool is_curved = true;

  enum class Interpolation : u32 { Nearest, Linear, Smoothstep };

  /// How the terms c_k * factors[k] of a vertex c become an index. `Sum` covers dense levels, old
  /// and new, and the BaseConvert hash; `Xor` covers the prime hashes; `Rng` takes factors of 1.
  enum class Indexing : u32 { Sum, Xor, Rng };

  struct Level {
    float scales[max_dims];  ///< with `aligns_corners`, each is its axis's resolution less 1
    u32 rows;                ///< a power of two, unless the indexing is `Sum`
    u32 rows_reciprocal;     ///< floor(2^32 / rows), and 2^32 - 1 for one row
    Indexing indexing;
    u32 factors[max_dims];
  };

  int n_dims;
  Interpolation interpolation;
  u32 has_xor_levels, has_rng_levels;
  u32 has_axis_scales;  ///< without it, a level's scales are all equal
  u32 aligns_corners;

  static TINYENC_FN constexpr bool is_tuned_for(int d) { return d >= 2 && d <= 4; }
  TINYENC_FN constexpr bool has_corner_pairs() const {
    return interpolation != Interpolation::Nearest;
  }
  TINYENC_FN constexpr int n_corners() const { return has_corner_pairs() ? 1 << n_dims : 1; }

  template <int D, class Real, class CornerSubset, class Visit>
  TINYENC_FN void corners(const Level& level, const Real* x, CornerSubset subset,
                          Visit visit) const {
    Axis<Real> axes[D ? D : max_dims];
    locate<D>(level, x, axes);
    for_each_row<D>(level, axes, subset, [&](int corner, IndexOf<Real> row) TINYENC_LAMBDA {
      Real weight = axes[0].weight(corner & 1);
      TINYENC_UNROLL
      for (int k = 1; k < (D ? D : n_dims); ++k) weight = weight * axes[k].weight(corner >> k & 1);
      visit(corner, row, weight);
    });
  }

  template <int D, class Real, class CornerSubset, class ValueOf>
  TINYENC_FN void pull_back(const Level& level, const Real* x, CornerSubset subset,
                            ValueOf value_of, Real* dx) const {
    if (interpolation == Interpolation::Nearest) return;
    const int n = D ? D : n_dims;
    Axis<Real> axes[D ? D : max_dims];
    locate<D>(level, x, axes);
    for_each_row<D>(level, axes, subset, [&](int corner, IndexOf<Real> row) TINYENC_LAMBDA {
      const auto value = value_of(corner, row);
      TINYENC_UNROLL
      for (int k = 0; k < n; ++k) {
        Real slope = corner >> k & 1 ? axes[k].odd_slope : -axes[k].odd_slope;
        TINYENC_UNROLL
        for (int j = 0; j < n; ++j) {
          if (j != k) slope = slope * axes[j].weight(corner >> j & 1);
        }
        dx[k] = dx[k] + slope * value;
      }
    });
  }

 private:
  /// The two vertices around a coordinate. Bit k of a corner picks the even or the odd vertex,
  /// not the lower or the upper: a vertex then has the same corner number in every cell that it
  /// touches, which lets the gradients of points along a ray be merged.
  template <class Real>
  struct Axis {
    IndexOf<Real> even_term, odd_term;
    Real even_weight, odd_weight, odd_slope;

    TINYENC_FN IndexOf<Real> term(bool odd) const { return odd ? odd_term : even_term; }
    TINYENC_FN Real weight(bool odd) const { return odd ? odd_weight : even_weight; }
  };

  /// A coordinate's cell, its place in that cell from 0 to 1, and the slope of that place.
  template <class Real>
  struct Place {
    IndexOf<Real> cell;
    Real t;
    PlainOf<Real> slope;
  };

  template <class Real>
  TINYENC_FN Place<Real> staggered_place(Real x, ScalarOf<Real> scale) const {
    using Plain = PlainOf<Real>;
    const Real position = fma(x, Plain(scale), Plain(ScalarOf<Real>(0.5)));
    const Plain below = floor(primal(position));
    return {wrap_to_index(below), position - below, Plain(scale)};
  }

  /// As in PyTorch's `grid_sample`, which takes the even vertex where two are equally near.
  template <class Real>
  TINYENC_FN Place<Real> aligned_place(Real x, ScalarOf<Real> scale) const {
    using Scalar = ScalarOf<Real>;
    using Plain = PlainOf<Real>;
    const Scalar last_cell = scale > 1 ? scale - 1 : 0;
    const Real position = clamp(x, Scalar(0), Scalar(1)) * scale;
    const Plain whole = floor(primal(position));
    const Plain below = select(whole > last_cell, Plain(last_cell), whole);
    Place<Real> place = {wrap_to_index(below), position - below,
                         within_unit_interval(primal(x), Plain(scale))};
    if (interpolation == Interpolation::Nearest) {
      const Plain t = primal(place.t);
      const IndexOf<Real> next = place.cell + 1u;
      place.cell = select(t < Scalar(0.5), place.cell, select(t > Scalar(0.5), next, next & ~1u));
    }
    return place;
  }

  template <int D, class Real>
  TINYENC_FN void locate(const Level& level, const Real* x, Axis<Real>* axes) const {
    using Scalar = ScalarOf<Real>;
    const Scalar one = 1;
    TINYENC_UNROLL
    for (int k = 0; k < (D ? D : n_dims); ++k) {
      const Scalar scale = level.scales[has_axis_scales ? k : 0];
      const Place<Real> place =
          aligns_corners ? aligned_place(x[k], scale) : staggered_place(x[k], scale);
      const IndexOf<Real> cell = place.cell;
      if (interpolation == Interpolation::Nearest) {
        axes[k] = {cell * level.factors[k], cell * level.factors[k], Real(one), Real(one),
                   Real(one)};
        continue;
      }
      Real t = place.t, slope(place.slope);
      if (interpolation == Interpolation::Smoothstep) {
        slope = t * (one - t) * (place.slope * Scalar(6));
        t = t * t * (Scalar(3) - t * Scalar(2));
      }
      const auto upper_is_odd = (cell & 1u) == 0u;
      axes[k] = {((cell + 1u) & ~1u) * level.factors[k], (cell | 1u) * level.factors[k],
                 select(upper_is_odd, one - t, t), select(upper_is_odd, t, one - t),
                 select(upper_is_odd, slope, -slope)};
    }
  }

  // The branch stands outside the loop, so that a level's reads can all be in flight at once.
  template <int D, class Real, class CornerSubset, class Visit>
  TINYENC_FN void for_each_row(const Level& level, const Axis<Real>* axes, CornerSubset subset,
                               Visit visit) const {
    if (has_xor_levels && level.indexing == Indexing::Xor) {
      for_each_row<D, Indexing::Xor>(level, axes, subset, visit);
    } else if (has_rng_levels && level.indexing == Indexing::Rng) {
      for_each_row<D, Indexing::Rng>(level, axes, subset, visit);
    } else {
      for_each_row<D, Indexing::Sum>(level, axes, subset, visit);
    }
  }

  template <int D, Indexing indexing, class Real, class CornerSubset, class Visit>
  TINYENC_FN void for_each_row(const Level& level, const Axis<Real>* axes, CornerSubset subset,
                               Visit visit) const {
    const int n = D ? D : n_dims;
    // Unrolling all the corners of many dimensions takes seconds to compile.
    TINYENC_UNROLL_BY((D > 4 ? 2 : 16))
    for (int pair = 0; pair < 1 << n; pair += CornerSubset::step) {
      const int corner = pair | (subset.first & (CornerSubset::step - 1));
      IndexOf<Real> terms[D ? D : max_dims];
      TINYENC_UNROLL
      for (int k = 0; k < n; ++k) terms[k] = axes[k].term(corner >> k & 1);
      visit(corner, row_of<indexing>(level, terms, n));
      if (interpolation == Interpolation::Nearest) break;
    }
  }

  template <Indexing indexing, class Index>
  static TINYENC_FN Index row_of(const Level& level, const Index* terms, int n) {
    Index index(0u);
    if constexpr (indexing == Indexing::Rng) {
      index = apply_to_scalars<max_dims>(terms, n, [n](const u32* vertex) TINYENC_LAMBDA {
        u64 draw = 0;
        TINYENC_UNROLL
        for (int k = 0; k < n; ++k) draw ^= u64(vertex[k]) << (k * (64 / n));
        Pcg32 random(1337);
        random.skip(draw);
        return random.next();
      });
    } else {
      TINYENC_UNROLL
      for (int k = 0; k < n; ++k) {
        index = indexing == Indexing::Xor ? index ^ terms[k] : index + terms[k];
      }
    }
    if constexpr (indexing != Indexing::Sum) return index & (level.rows - 1);
    // index mod rows with no division: the quotient is short by one at most.
    const Index rest = index - multiply_high(index, Index(level.rows_reciprocal)) * level.rows;
    return min(rest, rest - level.rows);
  }
};

}  // namespace tinyenc::math
