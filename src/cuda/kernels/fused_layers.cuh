// What the two fused kernels share. A block keeps the weights of a run of layers in shared memory,
// and each of its warps takes a few points through them all with the activations in registers.
#pragma once

#include "cuda/kernels/feature_tile.cuh"
#include "cuda/kernels/network.cuh"

namespace tinyenc::cuda {

template <class C>
struct FusedLayers : NetworkEnds<C> {
  using Ends = NetworkEnds<C>;
  using Ends::n_orders;
  using typename Ends::Number;
  using typename Ends::T;
  static constexpr int n_warps = C::block_size / warp_size;
  static constexpr int warp_points = C::row_blocks * block_side;

  template <int l>
  static constexpr int in_width = padded(C::layers[l].n_inputs);
  template <int l>
  static constexpr int out_width = padded(C::layers[l].n_outputs);
  template <int l>
  static constexpr Activation activation = Activation(C::layers[l].activation);

  /// A warp's points at one layer, and their tangents.
  template <int width>
  struct Rows {
    Fragment at[n_orders][C::row_blocks][width / block_side];

    TINYENC_FN Block<Number> get(int m, int n) const {
      return Ends::joined(widened<T>(at[0][m][n]), widened<T>(at[n_orders - 1][m][n]));
    }
    TINYENC_FN void set(int m, int n, const Block<Number>& block) {
      TINYENC_UNROLL
      for (int order = 0; order < n_orders; ++order)
        at[order][m][n] = rounded<T>(part_of(block, order));
    }
    /// Calls visit(order, row block, column block, fragment).
    template <class Visit>
    TINYENC_FN void for_each(Visit visit) {
      constexpr int n_blocks = width / block_side;
      TINYENC_UNROLL
      for (int i = 0; i < n_orders * C::row_blocks * n_blocks; ++i) {
        const int order = i / n_blocks / C::row_blocks, m = i / n_blocks % C::row_blocks;
        visit(order, m, i % n_blocks, at[order][m][i % n_blocks]);
      }
    }
  };

  const FusedArguments& fused;
  const int warp = threadIdx.x / warp_size;
  i64 first_point = 0;  ///< of this warp

  TINYENC_FN explicit FusedLayers(const FusedArguments& arguments)
      : Ends{arguments}, fused(arguments) {
    load_weights<0>();
    __syncthreads();
  }

  /// Calls visit() with `first_point` set to each of this warp's shares of the batch.
  template <bool whole_block_stays, class Visit>
  TINYENC_FN void for_each_tile(Visit visit) {
    const int own = warp * warp_points;
    TINYENC_UNROLL_BY(1)
    for (first_point = i64(blockIdx.x) * n_warps * warp_points + own;
         first_point - (whole_block_stays ? own : 0) < fused.n_points; first_point += tile_step()) {
      visit();
    }
  }

  TINYENC_FN Place place(int m, int n) const {
    return {first_point + m * block_side, fused.n_points, n * block_side};
  }

  template <class Value>
  static TINYENC_FN Value* shared_at(int offset) {
    extern __shared__ uint4 shared_memory[];
    return reinterpret_cast<Value*>(reinterpret_cast<char*>(shared_memory) + offset);
  }

  /// The input of layer l for all the block's points.
  template <int l>
  static TINYENC_FN SharedTile<T, in_width<l>> input_tile(int order = 0) {
    constexpr int offset = C::layers[l].input_tile;
    const SharedTile<T, in_width<l>> tile{shared_at<T>(offset)};
    return tile.from_row(order * n_warps * warp_points);
  }

  template <class Tile>
  TINYENC_FN FeatureTile<C, warp_points, Tile> own_features(Tile tile) const {
    return {tile.from_row(warp * warp_points), first_point, fused.n_points};
  }

  /// Asks L2 for the rows that this warp will read next, which hides the trip to memory.
  TINYENC_FN void prefetch_next(const Matrix& matrix, int value_bytes, int width) const {
    const int n_lines = (width * value_bytes + 127) / 128;
    TINYENC_UNROLL
    for (int i = 0; i < warp_points * n_lines; i += warp_size) {
      const int row = (i + lane_index()) / n_lines, line = (i + lane_index()) % n_lines;
      const i64 point = first_point + tile_step() + row;
      if (row >= warp_points || point >= fused.n_points || matrix.feature_stride != 1) continue;
      const char* start =
          static_cast<char*>(matrix.data) + point * matrix.point_stride * value_bytes;
      asm volatile("prefetch.global.L2 [%0];" ::"l"(start + line * 128));
    }
  }

  template <int width>
  TINYENC_FN Rows<width> read_rows(const Matrix* matrices, bool repeats_last,
                                   int column = 0) const {
    Rows<width> rows;
    rows.for_each([&](int order, int m, int n, Fragment& fragment) {
      fragment = place(m, n).shifted(column).read_fragment(matrices[order], repeats_last);
    });
    return rows;
  }

  template <int width>
  TINYENC_FN void write_rows(const Matrix* matrices, Rows<width>& rows, int column = 0) const {
    rows.for_each([&](int order, int m, int n, Fragment& fragment) {
      place(m, n).shifted(column).write_fragment(matrices[order], fragment);
    });
  }

  /// The first layer's input, from memory or from the encoding. `fill_table` adds a table's part.
  template <class FillTable>
  TINYENC_FN Rows<in_width<0>> first_input(FillTable fill_table) const {
    if constexpr (!C::encodes) {
      TINYENC_UNROLL
      for (int order = 0; order < n_orders; ++order)
        prefetch_next(fused.input[order], 2, in_width<0>);
      return read_rows<in_width<0>>(fused.input, true);
    } else {
      prefetch_next(fused.x, 4, C::dense_inputs);
      const auto features = own_features(input_tile<0>());
      __syncwarp();
      features.fill(fused.x, typename C::Leaves{});
      fill_table(features);
      __syncwarp();
      Rows<in_width<0>> rows;
      rows.for_each([&](int, int m, int n, Fragment& fragment) {
        fragment = features.tile.load(m * block_side, n * block_side);
      });
      return rows;
    }
  }

  /// Multiplies by layer l's matrix, or backward by its transpose, and calls
  /// finish(row block, column block, sums) as each block of the product is done.
  template <int l, bool is_backward, int width, class Finish>
  TINYENC_FN void multiply(const Rows<width>& rows, Finish finish) const {
    TINYENC_UNROLL
    for (int n = 0; n < (is_backward ? in_width<l> : out_width<l>) / block_side; ++n) {
      Block<float> sums[n_orders][C::row_blocks] = {};
      if constexpr (C::has_biases && !is_backward) {
        const float4 bias =
            *reinterpret_cast<float4*>(biases<l>() + n * block_side + own_feature());
        TINYENC_UNROLL
        for (auto& block : sums[0])
          block = {{{bias.x, bias.y, bias.z, bias.w}, {bias.x, bias.y, bias.z, bias.w}}};
      }
      TINYENC_UNROLL
      for (int k = 0; k < width / block_side; ++k) {
        const Factor factor = is_backward
                                  ? weights<l>().right_over_rows(k * block_side, n * block_side)
                                  : weights<l>().right(n * block_side, k * block_side);
        TINYENC_UNROLL
        for (int i = 0; i < n_orders * C::row_blocks; ++i) {
          const int order = i / C::row_blocks, m = i % C::row_blocks;
          multiply_add<T>(sums[order][m], rows.at[order][m][k], factor);
        }
      }
      TINYENC_UNROLL
      for (int m = 0; m < C::row_blocks; ++m)
        finish(m, n, Ends::joined(sums[0][m], sums[n_orders - 1][m]));
    }
  }

  /// `slopes` is filled only for a curved activation, and costs nothing unless it is read.
  template <int l>
  TINYENC_FN Rows<out_width<l>> apply(const Rows<in_width<l>>& input,
                                      Rows<out_width<l>>& slopes) const {
    Rows<out_width<l>> output;
    multiply<l, false>(input, [&](int m, int n, const Block<Number>& z) {
#if __CUDA_ARCH__ >= 800
      if constexpr (activation<l> == Activation::ReLU && !C::directed) {
        output.at[0][m][n] = rounded<T, true>(z);
        return;
      }
#endif
      const auto activated = each([](Number x) { return math::activate<activation<l>>(x); }, z);
      output.set(m, n, each([](auto x) { return x.value; }, activated));
      if constexpr (math::is_curved(activation<l>)) {
        slopes.set(m, n, each([](auto x) { return x.slope; }, activated));
      }
    });
    return output;
  }

 private:
  static TINYENC_FN i64 tile_step() { return i64(gridDim.x) * n_warps * warp_points; }

  template <int l>
  static TINYENC_FN SharedTile<T, in_width<l>> weights() {
    constexpr int offset = C::layers[l].weights_tile;
    return {shared_at<T>(offset)};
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
    constexpr int fours_per_row = in_width<l> / 4, n_fours = out_width<l> * fours_per_row;
    constexpr bool is_aligned =
        C::params_are_aligned && layer.matrix_offset % 4 == 0 && layer.n_inputs % 4 == 0;
    const Array matrix{
        {static_cast<Stored*>(fused.matrices) + layer.matrix_offset, layer.n_inputs, 1},
        is_aligned};
    TINYENC_UNROLL_BY(8)
    for (u32 turn = 0; turn < (n_fours + C::block_size - 1) / C::block_size; ++turn) {
      const u32 four = turn * C::block_size + threadIdx.x;
      const int row = four / fours_per_row, column = four % fours_per_row * 4;
      float values[4];
      read_four<Stored>(matrix, row, column, row < layer.n_outputs ? layer.n_inputs : 0, values);
      if (n_fours % C::block_size != 0 && four >= n_fours) continue;
      store_rounded<2>(weights<l>().at(shuffled(row), shuffled(column)), values);
      store_rounded<2>(weights<l>().at(shuffled(row), shuffled(column + 2)), values + 2);
    }
    for (int i = threadIdx.x; C::has_biases && i < out_width<l>; i += C::block_size) {
      const Stored* bias = static_cast<Stored*>(fused.biases) + layer.bias_offset;
      biases<l>()[i] = i < layer.n_outputs ? float(bias[i]) : 0;
    }
    if constexpr (l + 1 < C::n_layers) load_weights<l + 1>();
  }
};

}  // namespace tinyenc::cuda
