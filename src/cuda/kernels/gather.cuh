// The two loops that read a table.
#pragma once

#include "cuda/kernels/table.cuh"

namespace tinyenc::cuda {

/// Writes `count` values that are adjacent in a row of y, but not past the last level.
template <class C, int count, class Real>
TINYENC_FN void store_outputs(const LevelGroupArguments<C>& arguments, i64 point, int column,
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

/// This lane's share of a level's output.
template <class C>
TINYENC_FN auto blend_level(const TableThread<C>& thread, int level) {
  using Thread = TableThread<C>;
  using Real = typename Thread::Real;
  typename Thread::Values sums = {};
  if (level >= thread.arguments.n_levels || !(thread.level_weight(level) > 0)) return sums;
  const auto add_row = [&](const void* table, u32 row, Real weight) {
    const auto values = thread.read_row(table, level, row);
    TINYENC_UNROLL
    for (int f = 0; f < Thread::n_values; ++f)
      sums.at[f] = math::fma(weight, values.at[f], sums.at[f]);
  };
  thread.corners(level, [&](int, u32 row, typename Thread::Number weight) {
    add_row(thread.arguments.table, row, math::highest_order(weight));
    if (C::has_table_direction)
      add_row(thread.arguments.table_direction, row, math::primal(weight));
  });
  TINYENC_UNROLL
  for (Real& sum : sums.at) sum *= thread.level_weight(level);
  return sums;
}

template <class C>
TINYENC_FN void gather(const LevelGroupArguments<C>& arguments) {
  using Thread = TableThread<C>;
  using Real = typename Thread::Real;
  constexpr int V = Thread::n_values, n_sums = C::group_size * V, half = (n_sums + 1) / 2;
  const Thread thread(arguments);
  const int first_level = blockIdx.y * C::group_size;

  // Shifting keeps the sums in registers with no unrolling, which would outgrow the code cache.
  Real sums[n_sums] = {};
  TINYENC_UNROLL_BY(1)
  for (int level = first_level; level < first_level + C::group_size; ++level) {
    const auto values = blend_level(thread, level);
    TINYENC_UNROLL
    for (int i = 0; i < n_sums; ++i)
      sums[i] = i + V < n_sums ? sums[(i + V) % n_sums] : values.at[i % V];
  }

  // Stores `count` values, which are the sums from `first` on.
  const auto store = [&]<int count>(i64 point, int first, const Real(&values)[count]) {
    constexpr int n_adjacent = C::feature_lanes == 1 ? count : smaller(count, V);
    if (point >= arguments.n_points || first >= n_sums) return;
    TINYENC_UNROLL
    for (int i = 0; i < count; i += n_adjacent) {
      const int column = thread.column_of(first_level + (first + i) / V) + (first + i) % V;
      store_outputs<C, n_adjacent>(arguments, point, column, values + i);
    }
  };
  const i64 point = thread.has_point ? thread.point : arguments.n_points;
  constexpr bool fills_sector =
      Thread::lanes == 1 && n_sums * sizeof(typename Thread::Output) >= 32;
  if constexpr (Thread::corner_lanes == 2 || fills_sector) {
    // Two lanes swap halves. A pair of corners then finishes one half each; a pair of points
    // writes whole sectors, as a lane's 16 bytes alone cannot.
    const bool is_odd = threadIdx.x & C::feature_lanes;
    Real first[half], second[half];
    TINYENC_UNROLL
    for (int i = 0; i < half; ++i) {
      const Real low = sums[i], high = sums[(half + i) % n_sums];
      const Real other = __shfl_xor_sync(whole_warp, is_odd ? low : high, C::feature_lanes);
      first[i] = is_odd ? other : low;
      second[i] = is_odd ? high : other;
      if (!fills_sector) first[i] += second[i];
    }
    const i64 other = fills_sector ? __shfl_xor_sync(whole_warp, point, 1) : point;
    store(is_odd ? other : point, is_odd * half, first);
    if (fills_sector) store(is_odd ? point : other, is_odd * half, second);
  } else {
    store(point, 0, sums);
  }
}

template <class C>
TINYENC_FN void input_gradient(const LevelGroupArguments<C>& arguments) {
  using Thread = TableThread<C>;
  using Real = typename Thread::Real;
  using Number = typename Thread::Number;
  constexpr int D = Thread::D;
  const auto math = LeafOf<C>::math();
  const Thread thread(arguments);

  using Leaf = LeafOf<C>;
  Number dx[Leaf::n_columns] = {};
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
    math.template pull_back<D>(arguments.levels[level].constants, thread.x, thread.subset,
                               dot_with_dy, dx);
  });

  if constexpr (Leaf::is_mapped) thread.mapped_inputs().pull_back(dx);
  TINYENC_UNROLL
  for (int k = 0; k < Leaf::n_columns; ++k) {
    add_for_lanes<Thread::lanes>(element<Real>(arguments.dx, thread.point, Leaf::column(k)),
                                 math::highest_order(dx[k]), thread.has_point);
  }
}

}  // namespace tinyenc::cuda
