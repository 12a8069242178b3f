// The two loops that read a table.
#pragma once

#include "cuda/kernels/table.cuh"

namespace tinyenc::cuda {

/// Writes `count` values that are adjacent in a row of y, but not past the last level.
template <class C, int count, class Real>
TINYENC_FN void store_outputs(const Arguments<C>& arguments, i64 point, int column,
                              const Real* values) {
  using Output = TypeOf<C::output_type>;
  constexpr int width = smaller(count, 16 / sizeof(Output));
  const int n_left = (arguments.first_level + arguments.n_levels) * C::n_features - column;
  Output* y = element<Output>(arguments.y, point, column);
  if (width > 1 && arguments.y_vector_width >= width && n_left >= count) {
    TINYENC_UNROLL
    for (int i = 0; i < count; i += width) {
      Pack<Output, width> pack;
      TINYENC_UNROLL
      for (int j = 0; j < width; ++j) pack.at[j] = Output(values[i + j]);
      pack.store(y + i);
    }
  } else {
    TINYENC_UNROLL
    for (int i = 0; i < count; ++i) {
      if (i < n_left) y[i * arguments.y.feature_stride] = Output(values[i]);
    }
  }
}

template <class C>
TINYENC_FN void gather(const Arguments<C>& arguments) {
  using Thread = TableThread<C>;
  using Real = typename Thread::Real;
  constexpr int V = Thread::n_values, n_sums = C::group_size * V;
  const Thread thread(arguments);
  const int first_level = blockIdx.y * C::group_size;

  Real sums[n_sums] = {};
  TINYENC_UNROLL
  for (int i = 0; i < C::group_size; ++i) {
    const int level = first_level + i;
    if (level >= arguments.n_levels || !(thread.level_weight(level) > 0)) continue;
    const auto add_row = [&](const void* table, u32 row, Real weight) {
      const auto values = thread.read_row(table, level, row);
      TINYENC_UNROLL
      for (int f = 0; f < V; ++f)
        sums[i * V + f] = math::fma(weight, values.at[f], sums[i * V + f]);
    };
    thread.corners(level, [&](int, u32 row, typename Thread::Number weight) {
      add_row(arguments.table, row, math::highest_order(weight));
      if (C::has_table_direction) add_row(arguments.table_direction, row, math::primal(weight));
    });
    TINYENC_UNROLL
    for (int f = 0; f < V; ++f) sums[i * V + f] *= thread.level_weight(level);
  }

  // The two lanes of a pair swap halves, so that each finishes and writes one.
  constexpr int n_kept = Thread::corner_lanes == 2 && n_sums > 1 ? n_sums / 2 : n_sums;
  const int first_kept = thread.share.first * n_kept;
  if constexpr (Thread::corner_lanes == 2) {
    TINYENC_UNROLL
    for (int i = 0; i < n_kept; ++i) {
      const Real low = sums[i], high = sums[(n_kept + i) % n_sums];
      sums[i] = (first_kept ? high : low) +
                __shfl_xor_sync(whole_warp, first_kept ? low : high, C::feature_lanes);
    }
  }
  if (!thread.has_point || first_kept == n_sums) return;
  constexpr int n_adjacent = C::feature_lanes == 1 ? n_kept : smaller(n_kept, V);
  TINYENC_UNROLL
  for (int i = 0; i < n_kept; i += n_adjacent) {
    const int column = thread.column_of(first_level + (first_kept + i) / V) + (first_kept + i) % V;
    store_outputs<C, n_adjacent>(arguments, thread.point, column, sums + i);
  }
}

template <class C>
TINYENC_FN void input_gradient(const Arguments<C>& arguments) {
  using Thread = TableThread<C>;
  using Real = typename Thread::Real;
  using Number = typename Thread::Number;
  constexpr int D = Thread::D;
  const auto math = LeafOf<C>::math();
  const Thread thread(arguments);

  Number dx[D] = {};
  thread.for_each_level_of_group([&](int level) {
    if (!(thread.level_weight(level) > 0)) return;
    const auto dy = thread.upstream(level);
    const auto dot_with_dy = [&](int, u32 row) {
      const auto values = thread.read_row(arguments.table, level, row);
      Real sum = values.at[0] * dy.at[0];
      TINYENC_UNROLL
      for (int f = 1; f < Thread::n_values; ++f) sum = math::fma(values.at[f], dy.at[f], sum);
      return sum;
    };
    math.template pull_back<D>(arguments.levels[level].constants, thread.x, thread.share,
                               dot_with_dy, dx);
  });

  TINYENC_UNROLL
  for (int k = 0; k < D; ++k) {
    Real sum = math::highest_order(dx[k]);
    TINYENC_UNROLL
    for (int step = 1; step < Thread::lanes; step *= 2)
      sum += __shfl_xor_sync(whole_warp, sum, step);
    if (thread.has_point && threadIdx.x % Thread::lanes == 0 && sum != 0) {
      atomicAdd(element<Real>(arguments.dx, thread.point, k), sum);
    }
  }
}

}  // namespace tinyenc::cuda
