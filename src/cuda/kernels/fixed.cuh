// Encodings without parameters, several to a launch. A thread takes a point, and its warp moves
// the rows through shared memory so that global memory sees only wide, coalesced accesses.
#pragma once

#include "cuda/kernels/common.cuh"

namespace tinyenc::cuda {

/// A window of columns of the rows of one warp.
template <class C>
struct Tile {
  using Output = TypeOf<C::output_type>;
  using Piece = Pack<Output, C::vector_width>;
  static constexpr int width = smaller(C::width, 320 / sizeof(Output));
  static constexpr int pieces_per_row = width / C::vector_width;
  /// An odd number of 16-byte words keeps the rows in different banks.
  static constexpr int words_per_row = (width * sizeof(Output) + 15) / 16 | 1;

  const FixedArguments& arguments;
  i64 first_point = i64(blockIdx.x) * C::block_size + threadIdx.x / warp_size * warp_size;
  int begin = 0;

  TINYENC_FN i64 point() const { return first_point + lane_index(); }
  TINYENC_FN bool has_point() const { return point() < arguments.n_points; }
  TINYENC_FN int end() const { return smaller(begin + width, C::width); }
  TINYENC_FN bool holds(int column) const {
    return width == C::width || (column >= begin && column < end());
  }

  TINYENC_FN typename Types<C>::Number input(int column) const {
    return Types<C>::input(arguments.x, arguments.direction, point(), column);
  }

  template <class Leaf>
  TINYENC_FN auto inputs_of(Leaf) const {
    return LeafInputs<Leaf, typename Types<C>::Number>([&](int column) { return input(column); });
  }

  TINYENC_FN Output& at(int row, int column) const {
    __shared__ uint4 words[C::block_size][words_per_row];
    return reinterpret_cast<Output*>(
        words[threadIdx.x / warp_size * warp_size + row])[column - begin];
  }

  /// Calls move(in shared memory, in y) for each piece of the window.
  template <class Move>
  TINYENC_FN void for_each_piece(Move move) const {
    __syncwarp();
    TINYENC_UNROLL_BY(6)
    for (int i = 0; i < pieces_per_row; ++i) {
      const u32 piece = i * warp_size + lane_index();
      const int row = C::rows_are_contiguous ? piece / pieces_per_row : lane_index();
      const int column =
          begin + (C::rows_are_contiguous ? piece % pieces_per_row : i) * C::vector_width;
      if (first_point + row < arguments.n_points && holds(column)) {
        const i64 stride = C::rows_are_contiguous ? 1 : arguments.y.feature_stride;
        Output* y = static_cast<Output*>(arguments.y.data) +
                    (first_point + row) * arguments.y.point_stride + column * stride;
        move(reinterpret_cast<typename Piece::Raw*>(&at(row, column)),
             reinterpret_cast<typename Piece::Raw*>(y));
      }
    }
    __syncwarp();
  }
};

/// Calls visit(leaf, x, group, first column, first step, end step) for each group of a leaf that
/// has outputs in the window.
template <class Leaf, class C, class Visit>
TINYENC_FN void for_each_group_of(const Tile<C>& tile, Visit visit) {
  const auto math = Leaf::math();
  constexpr int n_inputs = Leaf::group_inputs;
  const int step_width = math.step_width(), group_width = math.n_steps() * step_width;
  const int begin = max(tile.begin - Leaf::first_output, 0);
  const int end = smaller(tile.end() - Leaf::first_output, Leaf::n_groups * group_width);
  if (begin >= end) return;
  TINYENC_UNROLL_BY(1)
  for (int group = begin / group_width; group * group_width < end; ++group) {
    const int input = Leaf::first_input + group * n_inputs, start = group * group_width;
    typename Types<C>::Number x[math::group_capacity<typename Leaf::Math>];
    if constexpr (Leaf::is_mapped) {
      tile.inputs_of(Leaf{}).copy_group(group, x);
    } else {
      TINYENC_UNROLL
      for (int k = 0; k < n_inputs; ++k) x[k] = tile.input(input + k);
    }
    const bool is_whole = Tile<C>::width == C::width || math.n_steps() == 1;
    visit(Leaf{}, x, group, Leaf::first_output + start,
          is_whole ? 0 : max(begin - start, 0) / step_width,
          is_whole ? math.n_steps()
                   : smaller((end - start + step_width - 1) / step_width, math.n_steps()));
  }
}

template <class C, class... Leaves, class Visit>
TINYENC_FN void for_each_group(const Tile<C>& tile, List<Leaves...>, Visit visit) {
  if (tile.has_point()) (for_each_group_of<Leaves>(tile, visit), ...);
}

template <class C>
TINYENC_FN void evaluate(const FixedArguments& arguments) {
  using Number = typename Types<C>::Number;
  using Output = typename Types<C>::Output;
  TINYENC_UNROLL_BY(1)
  for (Tile<C> tile{arguments}; tile.begin < C::width; tile.begin += tile.width) {
    for_each_group(
        tile, typename C::Leaves{},
        [&](auto leaf, const Number* x, int, int first_column, int first_step, int end_step) {
          const auto math = leaf.math();
          // Unrolled whole, the steps have their coefficients as constants and share their terms.
          using Leaf = decltype(leaf);
          constexpr bool unrolls =
              Leaf::has_coefficients && Tile<C>::width == C::width && Leaf::group_inputs <= 4;
          TINYENC_UNROLL_BY((unrolls ? Leaf::n_steps : 4))
          for (int step = first_step; step < end_step; ++step) {
            math.values(x, step, [&](int i, Number value) {
              const int column = first_column + step * math.step_width() + i;
              if (tile.holds(column))
                tile.at(lane_index(), column) = Output(math::highest_order(value));
            });
          }
        });
    tile.for_each_piece([](auto* shared, auto* y) { *y = *shared; });
  }
}

template <class Leaf, class C, class Number>
TINYENC_FN void add_group_gradient(const Tile<C>& tile, int group, const Number* dx) {
  const auto add = [&](int column, Number term) {
    using Real = typename Types<C>::Real;
    *element<Real>(tile.arguments.dx, tile.point(), column) += math::highest_order(term);
  };
  if constexpr (Leaf::is_mapped) {
    const auto inputs = tile.inputs_of(Leaf{});
    Number all[Leaf::n_columns] = {};
    inputs.place_group(group, dx, all);
    inputs.pull_back(all);
    TINYENC_UNROLL
    for (int k = 0; k < Leaf::n_columns; ++k) add(Leaf::column(k), all[k]);
  } else {
    TINYENC_UNROLL
    for (int k = 0; k < Leaf::group_inputs; ++k)
      add(Leaf::first_input + group * Leaf::group_inputs + k, dx[k]);
  }
}

template <class C>
TINYENC_FN void pull_back(const FixedArguments& arguments) {
  using Number = typename Types<C>::Number;
  using Real = typename Types<C>::Real;
  TINYENC_UNROLL_BY(1)
  for (Tile<C> tile{arguments}; tile.begin < C::width; tile.begin += tile.width) {
    tile.for_each_piece([](auto* shared, auto* dy) { *shared = __ldg(dy); });
    for_each_group(tile, typename C::Leaves{},
                   [&]<class Leaf>(Leaf, const Number* x, int group, int first_column,
                                   int first_step, int end_step) {
                     const auto math = Leaf::math();
                     Number dx[math::group_capacity<typename Leaf::Math>] = {};
                     TINYENC_UNROLL_BY(2)
                     for (int step = first_step; step < end_step; ++step) {
                       const auto dy = [&](int i) {
                         const int column = first_column + step * math.step_width() + i;
                         return tile.holds(column) ? Real(tile.at(lane_index(), column)) : Real(0);
                       };
                       math::pull_back_step(math, x, step, dy, dx);
                     }
                     add_group_gradient<Leaf>(tile, group, dx);
                   });
  }
}

}  // namespace tinyenc::cuda
