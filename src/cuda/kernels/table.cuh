// A thread of a table's kernel. Neighbouring lanes share a point: they take the two corners of each
// pair and the parts of a wide row, which are mostly in one sector and so cost one request.
#pragma once

#include "cuda/kernels/common.cuh"

namespace tinyenc::cuda {

template <class First, class... Rest>
First first_item(List<First, Rest...>);
/// A kernel's table is the first of its leaves.
template <class C>
using LeafOf = decltype(first_item(typename C::Leaves{}));

template <class C>
struct LevelGroupArguments : TableArguments {
  LevelArguments<typename LeafOf<C>::Math> levels[C::levels_per_launch];
};

template <class C>
struct TableThread : Types<C> {
  using typename Types<C>::Real;
  using typename Types<C>::Number;
  using typename Types<C>::Output;
  using Stored = TypeOf<C::table_type>;
  static_assert(sizeof(LevelGroupArguments<C>) <= max_argument_bytes);

  static constexpr int D = C::n_inputs;
  static constexpr int corner_lanes = C::has_corner_pairs ? 2 : 1;
  static constexpr int lanes = corner_lanes * C::feature_lanes;
  static constexpr int tile_size = C::block_size / lanes;  ///< the points of a block
  static constexpr int n_values = C::n_features / C::feature_lanes;

  /// This lane's part of a row.
  struct Values {
    Real at[n_values];
  };

  const LevelGroupArguments<C>& arguments;
  bool has_point;
  i64 point;
  int first_feature = threadIdx.x % C::feature_lanes * n_values;
  math::CornerSubset<corner_lanes> subset{int(threadIdx.x / C::feature_lanes % corner_lanes)};
  Number x[D];
  Real ratio;

  struct Point {
    i64 index;
  };

  /// For a block that takes one tile of points.
  TINYENC_FN explicit TableThread(const LevelGroupArguments<C>& arguments_, i64 tile = blockIdx.x)
      : TableThread(arguments_, Point{tile * tile_size + threadIdx.x / lanes}) {}

  /// A lane past the end repeats the last point, since shuffles need the whole warp.
  TINYENC_FN TableThread(const LevelGroupArguments<C>& arguments_, Point own)
      : arguments(arguments_), point(own.index) {
    has_point = point < arguments.n_points;
    if (!has_point) point = arguments.n_points - 1;
    if constexpr (C::is_sorted) {
      if (__ldg(&arguments.sorted->are_in_use)) {
        const auto* all = reinterpret_cast<const SortedPoint*>(arguments.sorted + 1);
        const SortedPoint sorted = Pack<SortedPoint, 1>::load(all + point).at[0];
        TINYENC_UNROLL
        for (int k = 0; k < D; ++k) x[k] = sorted.x[k];
        point = sorted.index;
        return;
      }
    }
    if constexpr (LeafOf<C>::is_mapped) {
      const auto inputs = mapped_inputs();
      inputs.copy_group(0, x);
      if constexpr (C::lod != 0) ratio = math::primal(inputs.at[D]);
    } else {
      TINYENC_UNROLL
      for (int k = 0; k < D; ++k) x[k] = this->input(arguments.x, arguments.direction, point, k);
      if (C::lod) ratio = __ldg(element<Real>(arguments.x, point, D));
    }
  }

  TINYENC_FN LeafInputs<LeafOf<C>, Number> mapped_inputs() const {
    return LeafInputs<LeafOf<C>, Number>(
        [&](int column) { return this->input(arguments.x, arguments.direction, point, column); });
  }

  /// For a grid of (tiles, groups of levels).
  template <class Visit>
  TINYENC_FN void for_each_level_of_group(Visit visit) const {
    const int first = blockIdx.y * arguments.group_size;
    const int end = smaller(first + arguments.group_size, arguments.n_levels);
    TINYENC_UNROLL_BY(1)
    for (int level = first; level < end; ++level) visit(level);
  }

  // Below, `level` counts from the first of this launch.

  TINYENC_FN Real level_weight(int level) const {
    if (!C::lod) return 1;
    return math::level_weight(math::Lod(C::lod), ratio, arguments.first_level + level,
                              arguments.total_levels);
  }

  template <class Visit>
  TINYENC_FN void corners(int level, Visit visit) const {
    const auto math = LeafOf<C>::math();
    math.template corners<D>(arguments.levels[level].constants, x, subset, visit);
  }

  /// The index of this lane's first value in a row of a level.
  TINYENC_FN u32 index_of(int level, u32 row) const {
    return arguments.levels[level].offset + first_feature + row * C::n_features;
  }

  TINYENC_FN Values read_row(const void* table, int level, u32 row) const {
    return read_values<Values, C::rows_are_aligned ? n_values : 1>(
        static_cast<const Stored*>(table) + index_of(level, row), 1);
  }

  TINYENC_FN int column_of(int level) const {
    return (arguments.first_level + level) * C::n_features + first_feature;
  }

  /// dy, times the level's weight.
  TINYENC_FN Values upstream(int level) const { return upstream<Output>(level, arguments.y); }

  template <class T>
  TINYENC_FN Values upstream(int level, const Matrix& matrix) const {
    constexpr int widest = smaller(n_values, 16 / sizeof(T));
    const T* dy = element<T>(matrix, point, column_of(level));
    Values values = arguments.y_vector_width >= widest && widest > 1
                        ? read_values<Values, widest>(dy, 1)
                        : read_values<Values, 1>(dy, matrix.feature_stride);
    TINYENC_UNROLL
    for (Real& value : values.at) value *= level_weight(level);
    return values;
  }
};

}  // namespace tinyenc::cuda
