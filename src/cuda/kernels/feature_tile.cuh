// Device functions by which one warp encodes its points into a tile in shared memory, and takes
// their gradient back from one. The features then never pass through global memory.
#pragma once

#include "cuda/kernels/gather.cuh"
#include "cuda/kernels/tensor_cores.cuh"

namespace tinyenc::cuda {

TINYENC_FN constexpr int common_divisor(int a, int b) {
  return b == 0 ? a : common_divisor(b, a % b);
}

/// Rounds `count` adjacent values and stores them in one access.
template <int count, class T>
TINYENC_FN void store_rounded(T* to, const float* values) {
  if constexpr (count == 1) {
    *to = T(values[0]);
  } else {
    Pack<u32, count / 2> pairs;
    TINYENC_UNROLL
    for (int i = 0; i < count / 2; ++i)
      pairs.at[i] = round_pair<T>(values[2 * i], values[2 * i + 1]);
    pairs.store(reinterpret_cast<u32*>(to));
  }
}

/// `n_rows` points from `first_point` on. Rows past the batch's end repeat its last point.
template <class C, int n_rows, class Tile>
struct FeatureTile {
  const Tile tile;
  const i64 first_point, n_points;

  TINYENC_FN void fill(const Arguments<C>& table) const {
    using Thread = TableThread<C>;
    using Leaf = LeafOf<C>;
    TINYENC_UNROLL_BY(1)
    for (int row = lane_index() / Thread::lanes; row < round_to_warp(Thread::lanes);
         row += warp_size / Thread::lanes) {
      const Thread thread(table, typename Thread::Point{first_point + row});
      TINYENC_UNROLL_BY(1)
      for (int level = 0; level < table.total_levels; ++level) {
        auto sums = blend_level(thread, level);
        TINYENC_UNROLL
        for (float& sum : sums.at) {
          if (Thread::corner_lanes == 2) sum += __shfl_xor_sync(whole_warp, sum, C::feature_lanes);
        }
        if (thread.share.first != 0 || row >= n_rows) continue;
        store_rounded<Thread::n_values>(tile.at(row, Leaf::first_output + thread.column_of(level)),
                                        sums.at);
      }
    }
  }

  template <class... Leaves>
  TINYENC_FN void fill(const Matrix& x, List<Leaves...>) const {
    (fill_leaf<Leaves>(x), ...);
  }

  /// Overwrites dx with `unit` times the gradient. Every input belongs to exactly one leaf.
  template <class... Leaves>
  TINYENC_FN void pull_back(const Matrix& x, const Matrix& dx, float unit, List<Leaves...>) const {
    (pull_back_leaf<Leaves>(x, dx, unit), ...);
  }

 private:
  /// Shuffles need the whole warp, also where it has more lanes than the tile needs.
  static TINYENC_FN constexpr int round_to_warp(int lanes) {
    return n_rows * lanes < warp_size ? warp_size / lanes : n_rows;
  }

  TINYENC_FN int last_row() const { return min(n_points - first_point, i64(n_rows)) - 1; }

  /// Dense inputs, whose width is then a constant, need no 64-bit products.
  TINYENC_FN float* input_at(const Matrix& inputs, int row, int column) const {
    if (C::dense_inputs == 0) return element<float>(inputs, first_point + row, column);
    return static_cast<float*>(inputs.data) + first_point * C::dense_inputs +
           (row * C::dense_inputs + column);
  }

  /// Calls visit(row, group, inputs). Adjacent lanes take adjacent groups, so that their reads
  /// share sectors, and several reads are in flight before the first is used.
  template <class Leaf, class Visit>
  TINYENC_FN void for_each_group(const Matrix& x, Visit visit) const {
    constexpr int n_inputs = Leaf::Math::n_inputs, n_items = n_rows * Leaf::n_groups;
    constexpr int width = Leaf::n_steps * Leaf::step_width;
    constexpr int n_turns = (n_items + warp_size - 1) / warp_size;
    constexpr int most_at_once = width == 1 ? 16 : width <= 4 ? 6 : width <= 16 ? 3 : 1;
    constexpr int n_batches = (n_turns + most_at_once - 1) / most_at_once;
    constexpr int at_once = (n_turns + n_batches - 1) / n_batches;
    const int last = last_row();
    TINYENC_UNROLL_BY(1)
    for (u32 first = lane_index(); first < n_turns * warp_size; first += at_once * warp_size) {
      float inputs[at_once][math::max_group_inputs];
      TINYENC_UNROLL
      for (int i = 0; i < at_once; ++i) {
        const u32 item = first + i * warp_size;
        TINYENC_UNROLL
        for (int k = 0; k < n_inputs; ++k) {
          const int column = Leaf::first_input + item % Leaf::n_groups * n_inputs + k;
          inputs[i][k] = __ldg(input_at(x, min(int(item / Leaf::n_groups), last), column));
        }
      }
      TINYENC_UNROLL
      for (int i = 0; i < at_once; ++i) {
        const u32 item = first + i * warp_size;
        if (n_batches * at_once * warp_size == n_items || item < n_items) {
          visit(item / Leaf::n_groups, item % Leaf::n_groups, inputs[i]);
        }
      }
    }
  }

  template <class Leaf>
  TINYENC_FN void fill_leaf(const Matrix& x) const {
    if constexpr (Leaf::n_steps > 0) {  // A table has no steps.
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

  template <class Leaf>
  TINYENC_FN void pull_back_leaf(const Matrix& x, const Matrix& dx, float unit) const {
    constexpr int n_inputs = Leaf::Math::n_inputs;
    if constexpr (n_inputs > 0) {
      const auto math = Leaf::math();
      const int last = last_row();
      for_each_group<Leaf>(x, [&](int row, int group, const float* inputs) {
        const auto* dy =
            tile.at(row, Leaf::first_output + group * Leaf::n_steps * Leaf::step_width);
        float sums[math::max_group_inputs] = {};
        TINYENC_UNROLL_BY(4)
        for (int step = 0; step < Leaf::n_steps; ++step) {
          math::pull_back_step(
              math, inputs, step, [&](int i) { return float(dy[step * Leaf::step_width + i]); },
              sums);
        }
        TINYENC_UNROLL
        for (int k = 0; k < n_inputs; ++k) {
          if (row <= last)
            *input_at(dx, row, Leaf::first_input + group * n_inputs + k) = sums[k] * unit;
        }
      });
    }
  }
};

}  // namespace tinyenc::cuda
