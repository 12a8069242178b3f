// The permutohedral lattice of Adams, Baek and Davis (2010), hashed as by Rosu and Behnke (2023).
#pragma once

#include "tinyenc/math/table.h"

namespace tinyenc::math {

struct Permuto {
  static constexpr int max_dims = 24;
  static constexpr bool is_curved = false;

  struct Level {
    u32 rows;  ///< a power of two
    float scales[max_dims];
    float shifts[max_dims];
  };

  int n_dims;
  int n_gradient_dims;  ///< later inputs get zero derivatives

  static TINYENC_FN constexpr bool is_tuned_for(int d) { return d >= 2 && d <= 5; }
  TINYENC_FN constexpr bool has_corner_pairs() const { return false; }
  TINYENC_FN constexpr int n_corners() const { return n_dims + 1; }

  template <int D, class Real, class Visit>
  TINYENC_FN void corners(const Level& level, const Real* x, AllCorners, Visit visit) const {
    Simplex<D, Real> simplex;
    locate(level, x, simplex);
    walk(level, simplex, visit);
  }

  template <int D, class Real, class ValueOf>
  TINYENC_FN void pull_back(const Level& level, const Real* x, AllCorners, ValueOf value_of,
                            Real* dx) const {
    using Scalar = ScalarOf<Real>;
    const int n = D ? D : n_dims;
    Simplex<D, Real> simplex;
    locate(level, x, simplex);

    // The remainder of rank i raises the weight of vertex n - i and lowers that of the next.
    Real values[(D ? D : max_dims) + 2];
    walk(level, simplex, [&](int vertex, IndexOf<Real> row, Real) TINYENC_LAMBDA {
      values[vertex] = Real(value_of(vertex, row));
    });
    values[n + 1] = values[0];
    const auto gradient_of_axis = [&](int j) TINYENC_LAMBDA {
      Real gradient(Scalar(0));
      TINYENC_UNROLL
      for (int i = 0; i <= n; ++i) {
        gradient = select(simplex.ranks[j] == u32(i), values[n - i] - values[n - i + 1], gradient);
      }
      return gradient;
    };

    Real earlier = gradient_of_axis(0);
    TINYENC_UNROLL
    for (int k = 0; k < n; ++k) {
      if (k >= n_gradient_dims) break;
      const Real next = gradient_of_axis(k + 1);
      const Scalar scale = Scalar(level.scales[k]) * (Scalar(1) / Scalar(n + 1));
      dx[k] = dx[k] + (earlier - next * Scalar(k + 1)) * scale;
      earlier = earlier + next;
    }
  }

 private:
  /// For each of the n + 1 elevated axes: the distance from vertex 0 over n + 1, and its place in
  /// descending order.
  template <int D, class Real>
  struct Simplex {
    Real remainders[(D ? D : max_dims) + 1];
    IndexOf<Real> ranks[(D ? D : max_dims) + 1];
    IndexOf<Real> hash;  ///< of vertex 0
  };

  template <int D, class Real>
  TINYENC_FN void locate(const Level& level, const Real* x, Simplex<D, Real>& simplex) const {
    using Scalar = ScalarOf<Real>;
    using Plain = PlainOf<Real>;
    using Index = IndexOf<Real>;
    const int n = D ? D : n_dims;
    const Scalar m = Scalar(n + 1), one_over_m = 1 / m;
    auto& [remainders, ranks, hash] = simplex;

    // Elevate, and round each axis to the nearest multiple of m.
    Index multiples[(D ? D : max_dims) + 1], excess(0u);
    Real later(Scalar(0));
    TINYENC_UNROLL
    for (int j = n; j >= 0; --j) {
      Real elevated = later;
      if (j > 0) {
        const Real input = j <= n_gradient_dims ? x[j - 1] : Real(primal(x[j - 1]));
        const Real c = (input + Scalar(level.shifts[j - 1])) * Scalar(level.scales[j - 1]);
        elevated = fma(c, Plain(Scalar(-j)), later);
        later = later + c;
      }
      const Plain below = floor(primal(elevated) * one_over_m);
      // The clamp acts only where rounding has lost the point, and keeps its weights in [0, 1].
      const Real above_below = clamp(fma(Real(below), Plain(-m), elevated), -m / 2, 3 * m / 2);
      const auto rounds_up = primal(above_below) > m / 2;
      remainders[j] = select(rounds_up, above_below - m, above_below);
      multiples[j] = wrap_to_index(below) + select(rounds_up, Index(1u), Index(0u));
      excess = excess + multiples[j];
    }

    // The excess is within ±n unless float32 has lost the point; the ranks stay distinct even then.
    excess = min(excess + u32(n), Index(u32(2 * n))) - u32(n);
    TINYENC_UNROLL
    for (int j = 0; j <= n; ++j) ranks[j] = excess + u32(j);
    TINYENC_UNROLL
    for (int j = 0; j <= n; ++j) {
      TINYENC_UNROLL
      for (int i = 0; i < j; ++i) {
        const auto overtakes = primal(remainders[j]) > primal(remainders[i]);
        ranks[i] = select(overtakes, ranks[i] + 1u, ranks[i]);
        ranks[j] = select(overtakes, ranks[j] - 1u, ranks[j]);
      }
    }

    // Move vertex 0 onto the plane where the coordinates sum to zero.
    hash = Index(0u);
    TINYENC_UNROLL
    for (int j = 0; j <= n; ++j) {
      const auto under = signed_less(ranks[j], Index(0u));
      const auto over = signed_less(Index(u32(n)), ranks[j]);
      const Index move = select(under, Index(1u), select(over, Index(~0u), Index(0u)));
      const Real remainder = remainders[j] * one_over_m;
      ranks[j] = ranks[j] + move * u32(n + 1);
      remainders[j] =
          select(under, remainder - Scalar(1), select(over, remainder + Scalar(1), remainder));
      if (j < n) hash = (hash + multiples[j] + move) * base_convert_radix;
    }
    hash = hash * u32(n + 1);
  }

  /// Vertex k + 1 is vertex k plus 1 on every axis, less n + 1 on the axis of rank n - k. The hash
  /// is linear, so it takes the same step.
  template <int D, class Real, class Visit>
  TINYENC_FN void walk(const Level& level, const Simplex<D, Real>& simplex, Visit visit) const {
    using Scalar = ScalarOf<Real>;
    using Index = IndexOf<Real>;
    const int n = D ? D : n_dims;
    u32 axis_hashes[(D ? D : max_dims) + 1], diagonal_hash = 0;
    axis_hashes[n] = 0;
    TINYENC_UNROLL
    for (int j = n - 1; j >= 0; --j) {
      axis_hashes[j] = (j == n - 1 ? 1 : axis_hashes[j + 1]) * base_convert_radix;
      diagonal_hash += axis_hashes[j];
    }

    Index hash = simplex.hash;
    Real smallest(Scalar(0)), previous(Scalar(0));
    TINYENC_UNROLL
    for (int vertex = 0; vertex <= n; ++vertex) {
      // Selects, where indexing by rank would put the arrays in memory. Adding lets NaN through.
      Real remainder(Scalar(0));
      Index step(diagonal_hash);
      TINYENC_UNROLL
      for (int j = 0; j <= n; ++j) {
        const auto is_next = simplex.ranks[j] == u32(n - vertex);
        remainder = select(is_next, remainder + simplex.remainders[j], remainder);
        step = select(is_next, Index(diagonal_hash - u32(n + 1) * axis_hashes[j]), step);
      }
      if (vertex == 0) {
        smallest = remainder;
      } else {
        visit(vertex, hash & (level.rows - 1), remainder - previous);
      }
      previous = remainder;
      hash = hash + step;
    }
    visit(0, simplex.hash & (level.rows - 1), smallest - previous + Scalar(1));
  }
};

}  // namespace tinyenc::math
