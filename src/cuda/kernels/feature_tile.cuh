// Device functions by which one warp encodes its points into a tile in shared memory, and takes
// their gradient back from one. The features then never pass through global memory.
#pragma once

#include "cuda/kernels/fused_types.cuh"
#include "cuda/kernels/table.cuh"

namespace tinyenc::cuda {

TINYENC_FN constexpr int common_divisor(int a, int b) {
  return b == 0 ? a : common_divisor(b, a % b);
}

TINYENC_FN constexpr int floor_power_of_two(int n) {
  return n < 2 ? 1 : 2 * floor_power_of_two(n / 2);
}

/// The inputs of a tile's points, or their gradient. Dense ones, whose width is then a constant,
/// need no 64-bit products.
template <int dense_width>
struct InputsInMemory {
  const Matrix& matrix;
  const i64 first_point;
  const int last_row;

  TINYENC_FN float* at(int row, int column) const {
    if (dense_width == 0) return element<float>(matrix, first_point + row, column);
    return static_cast<float*>(matrix.data) + first_point * dense_width +
           (row * dense_width + column);
  }
  /// Rows past the batch's end repeat its last point.
  TINYENC_FN float read(int row, int own_column, int step = 0) const {
    return __ldg(at(min(row, last_row), own_column) +
                 step * (dense_width ? 1 : matrix.feature_stride));
  }
};

/// A copy of them in shared memory.
template <int width>
struct StagedInputs {
  const float* values;

  TINYENC_FN float read(int row, int own_column, int step = 0) const {
    return values[row * width + own_column + step];
  }
};

/// `n_rows` points from `first_point` on.
template <class C, int n_rows, class Tile>
struct FeatureTile {
  const Tile tile;
  const i64 first_point, n_points;

  TINYENC_FN void fill(const LevelGroupArguments<C>& table) const {
    using Thread = TableThread<C>;
    TINYENC_UNROLL_BY(1)
    for (int row = lane_index() / Thread::lanes; row < round_to_warp(Thread::lanes);
         row += warp_size / Thread::lanes) {
      const Thread thread(table, typename Thread::Point{first_point + row});
      TINYENC_UNROLL_BY(1)
      for (int level = 0; level < table.total_levels; level += levels_at_once())
        fill_levels(thread, row, level);
    }
  }

  template <class... Leaves>
  TINYENC_FN void fill(const Matrix& x, List<Leaves...>) const {
    (fill_leaf<Leaves>(in_memory(x)), ...);
  }

  template <int width, class... Leaves>
  TINYENC_FN void fill(StagedInputs<width> x, List<Leaves...>) const {
    (fill_leaf<Leaves>(x), ...);
  }

  /// Overwrites dx with `unit` times the gradient. Exactly one leaf reads each input.
  template <class... Leaves>
  TINYENC_FN void pull_back(const Matrix& x, const Matrix& dx, float unit, List<Leaves...>) const {
    (pull_back_leaf<Leaves>(in_memory(x), in_memory(dx), unit), ...);
  }

 private:
  using InMemory = InputsInMemory<C::dense_inputs>;

  TINYENC_FN InMemory in_memory(const Matrix& inputs) const {
    return {inputs, first_point, int(min(n_points - first_point, i64(n_rows)) - 1)};
  }

  static TINYENC_FN constexpr int reads_per_level() {
    return C::n_corners / TableThread<C>::corner_lanes;
  }
  static TINYENC_FN constexpr int levels_at_once() {
    const int n_registers = reads_per_level() * TableThread<C>::n_values;
    return n_registers > C::table_registers ? 1 : smaller(4, C::table_registers / n_registers);
  }

  /// Few warps fit beside a network's weights, so each has several levels' reads in flight.
  template <class Thread>
  TINYENC_FN void fill_levels(const Thread& thread, int row, int first_level) const {
    const LevelGroupArguments<C>& table = thread.arguments;
    float weights[levels_at_once()][reads_per_level()];
    typename Thread::Values values[levels_at_once()][reads_per_level()];
    TINYENC_UNROLL
    for (int i = 0; i < levels_at_once(); ++i) {
      if (first_level + i >= table.n_levels) break;
      int read = 0;
      thread.corners(first_level + i, [&](int, u32 table_row, float weight) {
        values[i][read] = thread.read_row(table.table, first_level + i, table_row);
        weights[i][read++] = weight;
      });
    }
    float sums[levels_at_once()][Thread::n_values] = {};
    TINYENC_UNROLL
    for (int i = 0; i < levels_at_once() * Thread::n_values; ++i) {
      const int own = i / Thread::n_values, f = i % Thread::n_values, level = first_level + own;
      const float level_weight = level < table.n_levels ? thread.level_weight(level) : 0;
      float& sum = sums[own][f];
      TINYENC_UNROLL
      for (int read = 0; read < reads_per_level(); ++read)
        sum = math::fma(weights[own][read], values[own][read].at[f], sum);
      sum = level_weight > 0 ? sum * level_weight : 0;
    }
    // Two lanes that share the corners each finish one of two levels.
    const int side = thread.subset.first;
    TINYENC_UNROLL
    for (int i = 0; i < levels_at_once(); i += Thread::corner_lanes) {
      const int next = smaller(i + 1, levels_at_once() - 1), level = first_level + i + side;
      float own[Thread::n_values];
      TINYENC_UNROLL
      for (int f = 0; f < Thread::n_values; ++f) {
        own[f] = side == 0 ? sums[i][f] : sums[next][f];
        if (Thread::corner_lanes == 2)
          own[f] +=
              __shfl_xor_sync(whole_warp, side == 0 ? sums[next][f] : sums[i][f], C::feature_lanes);
      }
      if (i + side >= levels_at_once() || level >= table.total_levels || row >= n_rows) continue;
      store_rounded<Thread::n_values>(
          tile.at(row, LeafOf<C>::first_output + thread.column_of(level)), own);
    }
  }

  /// Shuffles need the whole warp, also where it has more lanes than the tile needs.
  static TINYENC_FN constexpr int round_to_warp(int lanes) {
    return n_rows * lanes < warp_size ? warp_size / lanes : n_rows;
  }

  template <class Leaf>
  TINYENC_FN LeafInputs<Leaf, float> inputs_of(const auto& x, int row) const {
    return LeafInputs<Leaf, float>([&](int column) { return x.read(row, column); });
  }

  /// How many adjacent lanes take adjacent groups of one row, so that their reads share sectors:
  /// the most that leave no more than an eighth of them idle.
  static TINYENC_FN constexpr int lanes_for(int n_groups) {
    int lanes = warp_size;
    while (lanes * n_rows > warp_size &&
           8 * ((n_groups + lanes - 1) / lanes * lanes) > 9 * n_groups)
      lanes /= 2;
    return lanes;
  }

  /// Calls visit(row, group, inputs), with several reads in flight before the first is used.
  template <class Leaf, class Visit>
  TINYENC_FN void for_each_group(const auto& x, Visit visit) const {
    constexpr int n_inputs = Leaf::group_inputs, width = Leaf::n_steps * Leaf::step_width;
    constexpr int lanes = lanes_for(Leaf::n_groups), row_step = warp_size / lanes;
    constexpr int n_turns = (Leaf::n_groups + lanes - 1) / lanes, n_passes = n_rows / row_step;
    constexpr int most_at_once = Leaf::is_mapped || n_inputs > 3 || width > 16 ? 1
                                 : width == 1                                  ? 32
                                                                               : 64 / width;
    constexpr int turns = smaller(n_turns, most_at_once);
    constexpr int passes = common_divisor(n_passes, floor_power_of_two(most_at_once / turns));
    const u32 own_row = lane_index() / u32(lanes), own_group = lane_index() % u32(lanes);
    TINYENC_UNROLL_BY(1)
    for (int pass = 0; pass < n_passes; pass += passes) {
      __builtin_assume(pass % passes == 0);
      TINYENC_UNROLL_BY(1)
      for (int turn = 0; turn < n_turns; turn += turns) {
        const auto for_each_item = [&](auto step) {
          TINYENC_UNROLL
          for (int i = 0; i < passes * turns; ++i) {
            const int row = (pass + i / turns) * row_step, group = (turn + i % turns) * lanes;
            if (group + lanes <= Leaf::n_groups || group + own_group < Leaf::n_groups)
              step(i, row, group);
          }
        };
        float inputs[passes * turns][math::group_capacity<typename Leaf::Math>];
        for_each_item([&](int i, int row, int group) {
          if constexpr (Leaf::is_mapped) {
            return inputs_of<Leaf>(x, row + own_row).copy_group(group + own_group, inputs[i]);
          }
          const int column = Leaf::first_input + own_group * n_inputs;
          TINYENC_UNROLL
          for (int k = 0; k < n_inputs; ++k)
            inputs[i][k] = x.read(row + own_row, column, group * n_inputs + k);
        });
        for_each_item(
            [&](int i, int row, int group) { visit(row + own_row, group + own_group, inputs[i]); });
      }
    }
  }

  template <class Leaf>
  TINYENC_FN void fill_leaf(const auto& x) const {
    if constexpr (Leaf::n_steps >= 3 * math::most_nonzero_steps<typename Leaf::Math>) {
      fill_sparse_leaf<Leaf>(x);
    } else if constexpr (Leaf::n_steps > 0) {  // A table has no steps.
      constexpr int step_width = Leaf::step_width, width = Leaf::n_steps * step_width;
      constexpr int pack = common_divisor(common_divisor(width, 8), Leaf::first_output);
      constexpr int run = pack / common_divisor(pack, step_width) * step_width;
      const auto math = Leaf::math();
      for_each_group<Leaf>(x, [&](int row, int group, const float* inputs) {
        TINYENC_UNROLL_BY((width <= 32 ? 32 : 1))
        for (int first = 0; first < width; first += run) {
          float values[run];
          TINYENC_UNROLL
          for (int step = 0; step < run / step_width; ++step) {
            math.values(inputs, first / step_width + step,
                        [&](int i, float value) { values[step * step_width + i] = value; });
          }
          TINYENC_UNROLL
          for (int i = 0; i < run; i += pack) {
            store_rounded<pack>(tile.at(row, Leaf::first_output + group * width + first + i),
                                values + i);
          }
        }
      });
    }
  }

  /// Writes zeros, and then the few values of each group that can differ from zero.
  template <class Leaf>
  TINYENC_FN void fill_sparse_leaf(const auto& x) const {
    constexpr int width = Leaf::n_steps * Leaf::step_width;
    constexpr int pack = common_divisor(common_divisor(width, 8), Leaf::first_output);
    const auto math = Leaf::math();
    for_each_group<Leaf>(x, [&](int row, int group, const float* inputs) {
      const int first = Leaf::first_output + group * width;
      const float zeros[pack] = {};
      TINYENC_UNROLL_BY(8)
      for (int i = 0; i < width; i += pack) store_rounded<pack>(tile.at(row, first + i), zeros);
      math.for_each_nonzero_step(inputs, [&](int step) {
        math.values(inputs, step, [&](int i, float value) {
          store_rounded<1>(tile.at(row, first + step * Leaf::step_width + i), &value);
        });
      });
    });
  }

  /// Adds to `sums` the gradient of one group's inputs.
  template <class Leaf>
  TINYENC_FN void pull_back_group(int row, int group, const float* inputs, float* sums) const {
    const auto math = Leaf::math();
    const int first = Leaf::first_output + group * Leaf::n_steps * Leaf::step_width;
    TINYENC_UNROLL_BY(4)
    for (int step = 0; step < Leaf::n_steps; ++step) {
      math::pull_back_step(
          math, inputs, step,
          [&](int i) { return float(*tile.at(row, first + step * Leaf::step_width + i)); }, sums);
    }
  }

  template <class Leaf>
  TINYENC_FN void pull_back_leaf(const InMemory& x, const InMemory& dx, float unit) const {
    constexpr int n_inputs = Leaf::group_inputs;
    constexpr int capacity = math::group_capacity<typename Leaf::Math>;
    if constexpr (Leaf::is_mapped) {
      // A contraction joins the gradients of all the groups, so a lane takes a whole row.
      for (int row = lane_index(); row <= x.last_row; row += warp_size) {
        const auto inputs = inputs_of<Leaf>(x, row);
        float all[Leaf::n_columns] = {};
        TINYENC_UNROLL_BY(1)
        for (int group = 0; group < Leaf::n_groups; ++group) {
          float own[capacity], sums[capacity] = {};
          inputs.copy_group(group, own);
          pull_back_group<Leaf>(row, group, own, sums);
          inputs.place_group(group, sums, all);
        }
        inputs.pull_back(all);
        TINYENC_UNROLL
        for (int k = 0; k < Leaf::n_columns; ++k) *dx.at(row, Leaf::column(k)) = all[k] * unit;
      }
    } else if constexpr (n_inputs > 0) {
      for_each_group<Leaf>(x, [&](int row, int group, const float* inputs) {
        float sums[capacity] = {};
        pull_back_group<Leaf>(row, group, inputs, sums);
        TINYENC_UNROLL
        for (int k = 0; k < n_inputs; ++k) {
          if (row <= x.last_row)
            *dx.at(row, Leaf::first_input + group * n_inputs + k) = sums[k] * unit;
        }
      });
    }
  }
};

}  // namespace tinyenc::cuda
