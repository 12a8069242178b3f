// The Sum or the Product of tables of one shape, such as planes. A thread takes a point through the
// same level of every table, and joins their features in registers. Neighbouring lanes share the
// point, and take the parts of a row.
#pragma once

#include "cuda/kernels/scatter.cuh"

namespace tinyenc::cuda {

template <class C>
struct JoinedLevelArguments : JoinedArguments {
  /// Those of every table for the launch's first level, then for the next.
  LevelArguments<typename LeafOf<C>::Math> levels[C::levels_per_launch * C::n_tables];
};

template <class C>
class JoinedThread : Types<C> {
  using typename Types<C>::Along;
  using typename Types<C>::Number;
  using typename Types<C>::Output;
  using typename Types<C>::Real;
  using Stored = TypeOf<C::table_type>;
  static constexpr int V = C::n_features / C::lanes;
  static_assert(sizeof(JoinedLevelArguments<C>) <= max_argument_bytes);

  /// This lane's part of a row.
  template <class T>
  struct Row {
    T at[V];
  };

 public:
  /// A lane past the end repeats the last point, since shuffles need the whole warp.
  TINYENC_FN explicit JoinedThread(const JoinedLevelArguments<C>& arguments)
      : arguments_(arguments),
        point_(i64(blockIdx.x) * (C::block_size / C::lanes) + threadIdx.x / C::lanes),
        has_point_(point_ < arguments.n_points) {
    if (!has_point_) point_ = arguments.n_points - 1;
  }

  /// For a grid of (tiles, groups of levels). A level counts from the first of this launch.
  template <class Visit>
  TINYENC_FN void for_each_level_of_group(Visit visit) const {
    const int first = blockIdx.y * C::group_size;
    const int end = smaller(first + C::group_size, arguments_.n_levels);
    TINYENC_UNROLL_BY(1)
    for (int level = first; level < end; ++level) visit(level);
  }

  TINYENC_FN void write_output(int level) const {
    Row<Number> joined;
    for_each_table([&](auto leaf, int table) {
      const Row<Number> own = blend(leaf, table, level);
      TINYENC_UNROLL
      for (int f = 0; f < V; ++f) {
        joined.at[f] = table == 0      ? own.at[f]
                       : C::is_product ? joined.at[f] * own.at[f]
                                       : joined.at[f] + own.at[f];
      }
    });
    if (!has_point_) return;
    constexpr int width = smaller(V, C::y_vector_width);
    TINYENC_UNROLL
    for (int f = 0; f < V; f += width) {
      Pack<Output, width> pack;
      TINYENC_UNROLL
      for (int j = 0; j < width; ++j) pack.at[j] = Output(math::highest_order(joined.at[f + j]));
      pack.store(element<Output>(arguments_.y, point_, column_of(level) + f));
    }
  }

  /// Of a Product. Each table gets dy times all the others, so nothing is divided.
  TINYENC_FN void add_gradients(int level) const {
    Row<Number> values[C::n_tables];
    for_each_table([&](auto leaf, int table) { values[table] = blend(leaf, table, level); });
    const auto dy = read_values<Row<Real>, smaller(V, C::y_vector_width)>(
        element<Output>(arguments_.y, point_, column_of(level)), arguments_.y.feature_stride);

    const bool active = has_point_ && !is_all_zero(dy);
    if (!__any_sync(whole_warp, active)) return;

    Row<Number> earlier;
    TINYENC_UNROLL
    for (int f = 0; f < V; ++f) earlier.at[f] = Number(dy.at[f]);
    for_each_table([&](auto leaf, int table) {
      Row<Number> upstream = earlier;
      TINYENC_UNROLL
      for (int f = 0; f < V; ++f) {
        TINYENC_UNROLL
        for (int later = 0; later < C::n_tables; ++later) {
          if (later > table) upstream.at[f] = upstream.at[f] * values[later].at[f];
        }
        earlier.at[f] = earlier.at[f] * values[table].at[f];
      }
      if constexpr (C::wants_gradient) scatter(leaf, table, level, upstream, active);
      if constexpr (C::wants_input_gradient) pull_back(leaf, table, level, upstream);
    });
  }

 private:
  template <class Visit>
  static TINYENC_FN void for_each_table(Visit visit) {
    for_each_table(visit, typename C::Leaves{});
  }
  template <class Visit, class... Leaves>
  static TINYENC_FN void for_each_table(Visit visit, List<Leaves...>) {
    int table = 0;
    (visit(Leaves{}, table++), ...);
  }

  TINYENC_FN int first_feature() const { return threadIdx.x % C::lanes * V; }
  TINYENC_FN int column_of(int level) const {
    return (arguments_.first_level + level) * C::n_features + first_feature();
  }
  TINYENC_FN const auto& level_of(int table, int level) const {
    return arguments_.levels[level * C::n_tables + table];
  }
  TINYENC_FN u32 index_of(int table, int level, u32 row) const {
    return level_of(table, level).offset + first_feature() + row * C::n_features;
  }

  template <class Leaf>
  TINYENC_FN auto inputs_of(Leaf) const {
    return LeafInputs<Leaf, Number>([&](int column) {
      const auto read = [&](const Matrix& from) {
        return __ldg(element<Real>(from, point_, column));
      };
      return Along::make(read(arguments_.x), C::has_x_direction ? read(arguments_.direction) : 0);
    });
  }

  TINYENC_FN Row<Number> read_row(int table, int level, u32 row) const {
    const auto read = [&](const void* all) {
      return read_values<Row<Real>, C::rows_are_aligned ? V : 1>(
          static_cast<const Stored*>(all) + index_of(table, level, row), 1);
    };
    const Row<Real> values = read(arguments_.table);
    const Row<Real> tangents =
        C::has_table_direction ? read(arguments_.table_direction) : Row<Real>{};
    Row<Number> numbers;
    TINYENC_UNROLL
    for (int f = 0; f < V; ++f) numbers.at[f] = Along::make(values.at[f], tangents.at[f]);
    return numbers;
  }

  static TINYENC_FN Number multiply_add(Number a, Number b, Number c) {
    if constexpr (C::directed) {
      return a * b + c;
    } else {
      return math::fma(a, b, c);
    }
  }

  template <class Leaf, class Visit>
  TINYENC_FN void corners(Leaf leaf, int table, int level, Visit visit) const {
    Leaf::math().template corners<Leaf::group_inputs>(
        level_of(table, level).constants, inputs_of(leaf).at, math::AllCorners{}, visit);
  }

  template <class Leaf>
  TINYENC_FN Row<Number> blend(Leaf leaf, int table, int level) const {
    Row<Number> sums = {};
    corners(leaf, table, level, [&](int, u32 row, Number weight) {
      const Row<Number> values = read_row(table, level, row);
      TINYENC_UNROLL
      for (int f = 0; f < V; ++f) sums.at[f] = multiply_add(weight, values.at[f], sums.at[f]);
    });
    return sums;
  }

  template <class Leaf>
  TINYENC_FN void scatter(Leaf leaf, int table, int level, const Row<Number>& upstream,
                          bool active) const {
    corners(leaf, table, level, [&](int, u32 row, Number weight) {
      Row<Real> term;
      TINYENC_UNROLL
      for (int f = 0; f < V; ++f) term.at[f] = math::highest_order(weight * upstream.at[f]);
      if (!merge_runs<C::lanes>(active, row, term)) return;
      add_atomically<V, C::rows_are_aligned>(
          static_cast<Real*>(arguments_.gradient) + index_of(table, level, row), term.at);
    });
  }

  template <class Leaf>
  TINYENC_FN void pull_back(Leaf leaf, int table, int level, const Row<Number>& upstream) const {
    const auto inputs = inputs_of(leaf);
    Number dx[Leaf::n_columns] = {};
    const auto dot_with_upstream = [&](int, u32 row) {
      const Row<Number> values = read_row(table, level, row);
      Number sum = values.at[0] * upstream.at[0];
      TINYENC_UNROLL
      for (int f = 1; f < V; ++f) sum = multiply_add(values.at[f], upstream.at[f], sum);
      return sum;
    };
    Leaf::math().template pull_back<Leaf::group_inputs>(level_of(table, level).constants, inputs.at,
                                                        math::AllCorners{}, dot_with_upstream, dx);
    inputs.pull_back(dx);
    TINYENC_UNROLL
    for (int k = 0; k < Leaf::n_columns; ++k) {
      add_for_lanes<C::lanes>(element<Real>(arguments_.dx, point_, Leaf::column(k)),
                              math::highest_order(dx[k]), has_point_);
    }
  }

  const JoinedLevelArguments<C>& arguments_;
  i64 point_;
  bool has_point_;
};

template <class C>
TINYENC_FN void gather_joined(const JoinedLevelArguments<C>& arguments) {
  const JoinedThread<C> thread(arguments);
  thread.for_each_level_of_group([&](int level) { thread.write_output(level); });
}

template <class C>
TINYENC_FN void product_gradients(const JoinedLevelArguments<C>& arguments) {
  const JoinedThread<C> thread(arguments);
  thread.for_each_level_of_group([&](int level) { thread.add_gradients(level); });
}

}  // namespace tinyenc::cuda
