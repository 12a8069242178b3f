// What the two fused kernels share. A block keeps the weights of a run of layers in shared memory,
// and each of its warps takes a few points through them all with the activations in registers.
#pragma once

#include "cuda/kernels/async_copies.cuh"
#include "cuda/kernels/feature_tile.cuh"
#include "cuda/kernels/network.cuh"

namespace tinyenc::cuda {

template <int index, int count>
struct Part {};

struct Nothing {
  TINYENC_FN void operator()(auto) const {}
};

template <class C>
struct FusedLayers : NetworkEnds<C> {
  using Ends = NetworkEnds<C>;
  using Ends::n_orders;
  using typename Ends::Number;
  using typename Ends::T;
  using Types = FusedTypes<T>;
  using Piece = typename Types::Piece;
  static constexpr int n_warps = C::block_size / warp_size;
  static constexpr int warp_points = C::row_blocks * block_side;
  /// The warps that have to take as many tiles as each other: a team, or a warpgroup.
  static constexpr int joint_warps = C::team_warps > 4 ? C::team_warps : 4;

  /// A layer's input is the previous layer's padded output, and then the features.
  template <int l>
  static constexpr int previous_width = padded(C::layers[l].n_from_previous);
  template <int l>
  static constexpr int in_width = previous_width<l> + C::layers[l].n_from_encoding;
  template <int l>
  static constexpr int out_width = padded(C::layers[l].n_outputs);
  /// Layer -1 is the one before this kernel's first.
  template <int l>
  using ActivationOf = typename C::template Activations<l + 1>;

  /// A warp's points at one layer, and their tangents. The width may be 0.
  template <int width>
  struct Rows {
    static constexpr int n_blocks = width > 0 ? width / block_side : 1;
    Piece at[n_orders][C::row_blocks][n_blocks];

    TINYENC_FN Block<Number> get(int m, int n) const {
      return Ends::joined(Types::block_of(at[0][m][n]), Types::block_of(at[n_orders - 1][m][n]));
    }
    TINYENC_FN void set(int m, int n, const Block<Number>& block) {
      TINYENC_UNROLL
      for (int order = 0; order < n_orders; ++order)
        at[order][m][n] = Types::piece_of(part_of(block, order));
    }
    /// Calls visit(order, row block, column block, piece).
    template <class Visit>
    TINYENC_FN void for_each(Visit visit) {
      TINYENC_UNROLL
      for (int i = 0; i < n_orders * C::row_blocks * width / block_side; ++i) {
        const int order = i / n_blocks / C::row_blocks, m = i / n_blocks % C::row_blocks;
        visit(order, m, i % n_blocks, at[order][m][i % n_blocks]);
      }
    }
  };

  const FusedArguments& fused;
  const int warp = warp_index();
  /// Of this warp. Tiles go round the blocks first, so that a last round that is not full is short
  /// on every multiprocessor.
  i64 first_point =
      (i64(warp / joint_warps * gridDim.x + blockIdx.x) * joint_warps + warp % joint_warps) *
      warp_points;

  TINYENC_FN explicit FusedLayers(const FusedArguments& arguments)
      : Ends{arguments}, fused(arguments) {
    stage_inputs(first_point);
    load_weights<0>();
    publish_tiles();
    __syncthreads();
  }

  /// Calls visit() with `first_point` set to each of this warp's shares of the batch, and at least
  /// once. Warps past the end go on with the others, whose barriers and products they take part in.
  template <class Visit>
  TINYENC_FN void for_each_tile(Visit visit) {
    TINYENC_UNROLL_BY(1)
    do {
      visit();
      first_point += tile_step();
    } while (first_point - warp % joint_warps * warp_points < fused.n_points);
  }

  TINYENC_FN Place place(int m, int n) const {
    return {first_point + m * block_side, fused.n_points, n * block_side};
  }

  template <class Value>
  static TINYENC_FN Value* shared_at(int offset) {
    extern __shared__ uint4 shared_memory[];
    return reinterpret_cast<Value*>(reinterpret_cast<char*>(shared_memory) + offset);
  }

  template <int width>
  using PointTile = typename Types::template PointTile<width>;

  /// The input of layer l for all the block's points.
  template <int l>
  static TINYENC_FN PointTile<in_width<l>> input_tile(int order = 0) {
    constexpr int offset = C::layers[l].input_tile;
    const PointTile<in_width<l>> tile{shared_at<T>(offset)};
    return tile.from_row(order * n_warps * warp_points);
  }

  template <class Tile>
  TINYENC_FN FeatureTile<C, warp_points, Tile> own_features(Tile tile) const {
    return {tile.from_row(warp * warp_points), first_point, fused.n_points};
  }

  /// Asks L2 for the rows that this warp will read next, which hides the trip to memory.
  TINYENC_FN void prefetch_next(const Matrix& matrix, int value_bytes, int width) const {
    const i64 first = first_point + tile_step();
    if (!C::prefetches || first + warp_points > fused.n_points || matrix.feature_stride != 1)
      return;
    const char* start = static_cast<char*>(matrix.data) + first * matrix.point_stride * value_bytes;
#if __CUDA_ARCH__ >= 900
    if (matrix.point_stride == width && reinterpret_cast<u64>(start) % 16 == 0 && width > 0) {
      if (lane_index() != 0) return;
      asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(start),
                   "r"(warp_points * width * value_bytes));
      return;
    }
#endif
    const int n_pieces = (width * value_bytes + prefetch_bytes - 1) / prefetch_bytes;
    TINYENC_UNROLL_BY(1)
    for (u32 i = lane_index(); i < warp_points * n_pieces; i += warp_size) {
      prefetch(start + i / n_pieces * matrix.point_stride * value_bytes +
               i % n_pieces * prefetch_bytes);
    }
  }

  // These two move what lies between two kernels.

  template <int width>
  TINYENC_FN Rows<width> read_rows(const Matrix* matrices, bool repeats_last,
                                   int column = 0) const {
    Rows<width> rows;
    rows.for_each([&](int order, int m, int n, Piece& piece) {
      const Place own = place(m, n).shifted(column);
      if constexpr (C::pairs_blocks) {
        if (is_in_pair<width>(n) && n % 2 == 0) own.read_two(matrices[order], repeats_last, &piece);
      }
      if (!is_in_pair<width>(n)) piece = Types::read(own, matrices[order], repeats_last);
    });
    return rows;
  }

  template <int width>
  TINYENC_FN void write_rows(const Matrix* matrices, Rows<width>& rows, int column = 0) const {
    rows.for_each([&](int order, int m, int n, Piece& piece) {
      const Place own = place(m, n).shifted(column);
      if constexpr (C::pairs_blocks) {
        if (is_in_pair<width>(n) && n % 2 == 0) own.write_two(matrices[order], &piece);
      }
      if (!is_in_pair<width>(n)) Types::write(own, matrices[order], piece);
    });
  }

  /// Layer l's input, given the previous layer's output.
  template <int l>
  TINYENC_FN Rows<in_width<l>> input_of(const Rows<previous_width<l>>& previous) const {
    constexpr int n_previous = previous_width<l> / block_side;
    Rows<in_width<l>> rows;
    rows.for_each([&](int order, int m, int n, Piece& piece) {
      piece = n < n_previous ? previous.at[order][m][n] : feature(order, m, n - n_previous);
    });
    return rows;
  }

  /// Starts a tile, and gives the first layer's input. `fill_table` adds a table's features.
  template <class FillTable>
  TINYENC_FN Rows<in_width<0>> first_input(FillTable fill_table) const {
    if constexpr (C::encodes) {
      if constexpr (stages_inputs) wait_for_copies<0>();
      if constexpr (!stages_inputs) prefetch_next(fused.x, 4, C::dense_inputs);
      const auto features = own_features(input_tile<0>());
      __syncwarp();
      if constexpr (stages_inputs) {
        features.fill(StagedInputs<C::dense_inputs>{staged_inputs()}, typename C::Leaves{});
      } else {
        features.fill(fused.x, typename C::Leaves{});
      }
      fill_table(features);
      __syncwarp();
      stage_inputs(first_point + tile_step());
    }
    const auto input = input_of<0>(read_rows<previous_width<0>>(fused.input, true));
    if constexpr (!C::encodes) {
      TINYENC_UNROLL
      for (int order = 0; order < n_orders; ++order) {
        if (previous_width<0> > 0) prefetch_next(fused.input[order], sizeof(T), previous_width<0>);
        if (C::encoding_width > 0)
          prefetch_next(fused.features[order], order > 0 ? 4 : sizeof(T), C::encoding_width);
      }
    }
    return input;
  }

  /// Multiplies by layer l's matrix, or backward by its transpose, and calls
  /// finish(row block, column block, sums) for each block of the product up to column `end`.
  /// Hopper takes the product in parts, and calls meanwhile(`Part`) once each has started. If that
  /// `starts_products` too, they go on while the part's blocks finish.
  template <int l, bool is_backward, int end = out_width<l>, bool starts_products = false,
            int first = 0, int width, class Finish, class Meanwhile = Nothing>
  TINYENC_FN void multiply(Rows<width>& rows, Finish finish, Meanwhile meanwhile = {}) const {
    constexpr int n_left = end / block_side - first;
    constexpr int count = smaller(n_left, C::blocks_at_once);
    constexpr bool adds_bias = C::has_biases && !is_backward;
    Block<float> sums[n_orders * C::row_blocks][count];
    TINYENC_UNROLL
    for (int i = 0; i < n_orders * C::row_blocks * count; ++i) {
      Block<float>& block = sums[i / count][i % count];
      if (adds_bias && i / count < C::row_blocks) {
        const float4 b = *reinterpret_cast<float4*>(biases<l>() + (first + i % count) * block_side +
                                                    own_feature());
        block = {{{b.x, b.y, b.z, b.w}, {b.x, b.y, b.z, b.w}}};
      } else if (adds_bias || !Types::uses_warpgroups) {
        block = {};
      }
    }
    if constexpr (Types::uses_warpgroups) {
      start_products<l, is_backward, adds_bias>(rows, first * block_side, sums);
      constexpr int n_parts = (end / block_side + C::blocks_at_once - 1) / C::blocks_at_once;
      meanwhile(Part<first / C::blocks_at_once, n_parts>{});
      wait_for_products<starts_products>();
      TINYENC_UNROLL
      for (auto& blocks : sums) pin(blocks);
    } else {
      TINYENC_UNROLL
      for (int step = 0; step < width / block_side * count; ++step) {
        const int k = step / count, n = step % count, column = (first + n) * block_side;
        const auto factor = is_backward ? weights<l>().right_over_rows(k * block_side, column)
                                        : weights<l>().right(column, k * block_side);
        TINYENC_UNROLL
        for (int i = 0; i < n_orders * C::row_blocks; ++i) {
          multiply_add<T>(sums[i][n], rows.at[i / C::row_blocks][i % C::row_blocks][k], factor);
        }
      }
    }
    TINYENC_UNROLL
    for (int i = 0; i < C::row_blocks * count; ++i) {
      const int m = i / count, n = i % count;
      finish(m, first + n, Ends::joined(sums[m][n], sums[C::directed * C::row_blocks + m][n]));
    }
    if constexpr (count < n_left)
      multiply<l, is_backward, end, starts_products, first + count>(rows, finish, meanwhile);
  }

  /// `slopes` is filled only for a curved activation, and costs nothing unless it is read.
  template <int l>
  TINYENC_FN Rows<out_width<l>> apply(Rows<in_width<l>>& input, Rows<out_width<l>>& slopes) const {
    Rows<out_width<l>> output;
    multiply<l, false>(input, [&](int m, int n, const Block<Number>& z) {
#if __CUDA_ARCH__ >= 800
      if constexpr (ActivationOf<l>::kind == Activation::ReLU && is_coarse) {
        output.at[0][m][n] = rounded<T, true>(z);
        return;
      }
#endif
      const auto activated =
          each([](Number x) { return ActivationOf<l>::template at<is_coarse>(x); }, z);
      output.set(m, n, each([](auto x) { return x.value; }, activated));
      if constexpr (ActivationOf<l>::is_curved) {
        slopes.set(m, n, each([](auto x) { return x.slope; }, activated));
      }
    });
    return output;
  }

 private:
  static constexpr bool stages_inputs = C::input_stage >= 0;
  /// Whether the hidden activations are plain values that get rounded to 16 bits.
  static constexpr bool is_coarse = sizeof(T) == 2 && !C::directed;

  template <int width>
  static TINYENC_FN constexpr bool is_in_pair(int block) {
    return C::pairs_blocks && (block | 1) < width / block_side;
  }

  TINYENC_FN float* staged_inputs() const {
    return shared_at<float>(C::input_stage) + warp * warp_points * C::dense_inputs;
  }

  /// Starts to copy the inputs of this warp's points from `first` on, with zeros past the end.
  TINYENC_FN void stage_inputs(i64 first) const {
    if constexpr (stages_inputs) {
      constexpr int n_values = warp_points * C::dense_inputs;
      const float* from = static_cast<float*>(fused.x.data);
      const int n_left =
          max(min(fused.n_points - first, i64(warp_points)), i64(0)) * C::dense_inputs;
      if (n_left > 0) from += first * C::dense_inputs;
      TINYENC_UNROLL
      for (int turn = 0; turn < n_values; turn += 4 * warp_size) {
        const int i = turn + 4 * lane_index(), count = max(min(n_left - i, 4), 0);
        if (turn + 4 * warp_size <= n_values || i < n_values)
          start_partial_copy(staged_inputs() + i, from + (count > 0 ? i : 0), 4 * count);
      }
      end_copy_group();
    }
  }

  template <int l, bool is_backward, bool adds, int width, int count>
  TINYENC_FN void start_products(Rows<width>& rows, int first,
                                 Block<float> (&sums)[n_orders * C::row_blocks][count]) const {
    rows.for_each([](int, int, int, Fragment& fragment) { pin(fragment); });
    if constexpr (adds) {
      TINYENC_UNROLL
      for (auto& blocks : sums) pin(blocks);
    }
    begin_products();
    rows.for_each([&](int order, int m, int k, const Fragment& fragment) {
      const int row = is_backward ? k * block_side : first,
                column = is_backward ? first : k * block_side;
      Block<float>* own = sums[order * C::row_blocks + m];
      if (k == 0)
        start_product<T, count, is_backward, adds>(own, fragment, weights<l>(), row, column);
      if (k > 0)
        start_product<T, count, is_backward, true>(own, fragment, weights<l>(), row, column);
    });
    end_products();
  }

  /// The features' tangents come in float32, since their scale is not known before they are.
  TINYENC_FN Piece feature(int order, int m, int n) const {
    if constexpr (C::encodes) {
      return input_tile<0>().from_row(warp * warp_points).load(m * block_side, n * block_side);
    } else {
      if (order == 0) return Types::read(place(m, n), fused.features[0], true);
      const auto tangents =
          place(m, n).template read<float, float>({fused.features[1], true}, C::encoding_width);
      return Types::piece_of(each([&](float x) { return x * this->direction_scale; }, tangents));
    }
  }

  static TINYENC_FN i64 tile_step() { return i64(gridDim.x) * n_warps * warp_points; }

  template <int l>
  static TINYENC_FN auto weights() {
    constexpr int offset = C::layers[l].weights_tile;
    return typename Types::template WeightTile<in_width<l>>{shared_at<T>(offset)};
  }

  template <int l>
  static TINYENC_FN float* biases() {
    return reinterpret_cast<float*>(weights<l>().at(out_width<l>, 0));
  }

  /// Padding gets zeros, so whatever a padded unit holds adds nothing to the next layer.
  template <int l>
  TINYENC_FN void load_weights() const {
    using Stored = TypeOf<C::params_type>;
    constexpr FusedLayer layer = C::layers[l];
    constexpr int n_inputs = layer.n_from_previous + layer.n_from_encoding;
    constexpr int fours_per_row = in_width<l> / 4, n_fours = out_width<l> * fours_per_row;
    constexpr bool is_aligned =
        C::params_are_aligned && layer.matrix_offset % 4 == 0 && n_inputs % 4 == 0;
    const Array matrix{{static_cast<Stored*>(fused.matrices) + layer.matrix_offset, n_inputs, 1},
                       is_aligned};
    TINYENC_UNROLL_BY(8)
    for (u32 turn = 0; turn < (n_fours + C::block_size - 1) / C::block_size; ++turn) {
      const u32 four = turn * C::block_size + threadIdx.x;
      const int row = four / fours_per_row, column = four % fours_per_row * 4;
      float values[4];
      const Columns from = weights_of_inputs(column, layer.n_from_previous, n_inputs);
      read_four<Stored>(matrix, row, from.first, row < layer.n_outputs ? from.end : 0, values);
      if (n_fours % C::block_size != 0 && four >= n_fours) continue;
      Types::store_weights(weights<l>(), row, column, values);
    }
    for (int i = threadIdx.x; C::has_biases && i < out_width<l>; i += C::block_size) {
      const Stored* bias = static_cast<Stored*>(fused.biases) + layer.bias_offset;
      biases<l>()[i] = i < layer.n_outputs ? float(bias[i]) : 0;
    }
    if constexpr (l + 1 < C::n_layers) load_weights<l + 1>();
  }
};

}  // namespace tinyenc::cuda
