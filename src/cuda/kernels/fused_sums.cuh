// The gradients of a fused kernel's matrices. They are summed from tiles of the layers' inputs and
// gradients, and stay in float32 registers until the block has no points left.
#pragma once

#include "cuda/kernels/fused_layers.cuh"

namespace tinyenc::cuda {

/// A warp's share of the gradient of layer l, and then of the later layers. The warps divide the
/// matrix's rows and columns between them, and those that are left over divide the points.
template <class C, int l = 0>
struct LayerSums {
  static constexpr FusedLayer layer = C::layers[l];
  static constexpr int row_warps = layer.row_warps, column_warps = layer.column_warps;
  static constexpr int point_warps = C::block_size / warp_size / (row_warps * column_warps);
  static constexpr int n_inputs = layer.n_from_previous + layer.n_from_encoding;
  static constexpr int all_rows = blocks_in(layer.n_outputs), all_columns = blocks_in(n_inputs);
  static constexpr int n_rows = (all_rows + row_warps - 1) / row_warps;
  static constexpr int n_columns = (all_columns + column_warps - 1) / column_warps;

  /// A bias is one more block of columns, whose inputs are ones.
  Block<float> at[n_rows][n_columns + C::has_biases] = {};
  LayerSums<C, l + 1> later;

  /// Whether four warps have adjacent blocks of rows, as Hopper's instructions need.
  static constexpr bool uses_warpgroups = FusedTypes<TypeOf<C::network_type>>::uses_warpgroups &&
                                          row_warps == 4 && all_rows % 4 == 0 &&
                                          all_columns % column_warps == 0;

  const u32 warp = warp_index();

  TINYENC_FN void pin_all() {
    TINYENC_UNROLL
    for (auto& blocks : at) pin(blocks);
    if constexpr (l + 1 < C::n_layers) later.pin_all();
  }

  TINYENC_FN int share() const { return warp % u32(row_warps * column_warps); }
  TINYENC_FN int point_share() const {
    return point_warps == 1 ? 0 : warp / u32(row_warps * column_warps);
  }
  /// A share that reaches past the matrix reads its last block again, and writes nothing there.
  TINYENC_FN int row(int i) const {
    return (i * row_warps + share() % u32(row_warps)) * block_side;
  }
  TINYENC_FN int column(int j) const {
    return ((column_warps == 1 ? 0 : share() / u32(row_warps)) * n_columns + j) * block_side;
  }
  TINYENC_FN int row_to_read(int i) const {
    return all_rows % row_warps == 0 ? row(i) : min(row(i), (all_rows - 1) * block_side);
  }
  TINYENC_FN int column_to_read(int j) const {
    return all_columns % column_warps == 0 ? column(j)
                                           : min(column(j), (all_columns - 1) * block_side);
  }
};

template <class C, int l>
  requires(l == C::n_layers)
struct LayerSums<C, l> {};

template <class C>
struct FusedSums : FusedLayers<C> {
  using Layers = FusedLayers<C>;
  using Layers::fused;
  using Layers::Layers;
  using Layers::n_orders;
  using Layers::n_warps;
  using Layers::warp_points;
  using typename Layers::Piece;
  using typename Layers::T;
  using typename Layers::Types;

  /// The gradient before layer l's activation. Two tiles take turns, so one barrier a layer is
  /// enough.
  template <int l>
  static TINYENC_FN auto gradient_tile(int order = 0) {
    constexpr bool is_odd = l & 1;
    const typename Layers::template PointTile<is_odd ? C::odd_tile_width : C::even_tile_width> tile{
        Layers::template shared_at<T>(is_odd ? C::odd_tile : C::even_tile)};
    return tile.from_row(order * n_warps * warp_points);
  }

  /// Starts the products for one of `n_parts` shares of the points.
  template <int part, int n_parts, int l>
  static TINYENC_FN void start_accumulating(LayerSums<C, l>& sums) {
    using Sums = LayerSums<C, l>;
    constexpr int n_points = n_warps * warp_points / Sums::point_warps;
    constexpr int n_steps = n_points / block_side * Sums::n_rows;
    const int first = sums.point_share() * n_points;
    begin_products();
    TINYENC_UNROLL
    for (int order = 0; order < n_orders; ++order) {
      const auto gradient = gradient_tile<l>(n_orders - 1 - order).from_row(first);
      auto input = Layers::template input_tile<l>(order).from_row(first);
      input.values = input.at(0, sums.column(0));
      TINYENC_UNROLL
      for (int i = part * n_steps / n_parts; i < (part + 1) * n_steps / n_parts; ++i) {
        start_product_over_rows<T, Sums::n_columns>(sums.at[i % Sums::n_rows], gradient, input,
                                                    i / Sums::n_rows * block_side,
                                                    i % Sums::n_rows * 4 * block_side, 0);
      }
    }
    end_products();
  }

  /// Adds to the bias's gradient, if there is one, and perhaps to the matrix's.
  template <bool with_matrix, int l>
  static TINYENC_FN void accumulate(LayerSums<C, l>& sums) {
    using Sums = LayerSums<C, l>;
    constexpr int n_points = n_warps * warp_points / Sums::point_warps;
    // The tangent of a product has a term for the tangent of each factor.
    TINYENC_UNROLL
    for (int order = 0; order < (with_matrix ? n_orders : 1); ++order) {
      TINYENC_UNROLL_BY((Sums::n_rows * Sums::n_columns > 4 ? 2 : 4))
      for (int k = 0; k < n_points; k += block_side) {
        const int point = sums.point_share() * n_points + k;
        decltype(Types::ones()) inputs[Sums::n_columns];
        TINYENC_UNROLL
        for (int j = 0; with_matrix && j < Sums::n_columns; ++j) {
          inputs[j] =
              Layers::template input_tile<l>(order).right_over_rows(point, sums.column_to_read(j));
        }
        TINYENC_UNROLL
        for (int i = 0; i < Sums::n_rows; ++i) {
          const Piece gradient =
              gradient_tile<l>(n_orders - 1 - order).left_over_rows(point, sums.row_to_read(i));
          TINYENC_UNROLL
          for (int j = 0; with_matrix && j < Sums::n_columns; ++j)
            multiply_add<T>(sums.at[i][j], gradient, inputs[j]);
          if constexpr (C::has_biases) {
            if (order == 0) multiply_add<T>(sums.at[i][Sums::n_columns], gradient, Types::ones());
          }
        }
      }
    }
  }

  /// The warps that divided the points hand their sums to the first of them, always in one order.
  template <int l>
  static TINYENC_FN void gather_point_shares(LayerSums<C, l>& sums) {
    using Sums = LayerSums<C, l>;
    constexpr int n_columns = Sums::n_columns + C::has_biases, count = Sums::n_rows * n_columns * 8;
    float* mailbox =
        Layers::template shared_at<float>(0) + sums.share() * count * warp_size + lane_index();
    const auto for_each_sum = [&](auto visit) {
      TINYENC_UNROLL
      for (int i = 0; i < count; ++i) {
        visit(sums.at[i / 8 / n_columns][i / 8 % n_columns].at[i / 4 % 2][i % 4],
              mailbox[i * warp_size]);
      }
    };
    TINYENC_UNROLL_BY(1)
    for (int turn = 1; turn < Sums::point_warps; ++turn) {
      __syncthreads();
      if (sums.point_share() == turn) for_each_sum([](float own, float& shared) { shared = own; });
      __syncthreads();
      if (sums.point_share() == 0) for_each_sum([](float& own, float shared) { own += shared; });
    }
  }

  template <int l>
  TINYENC_FN void add_sums(LayerSums<C, l>& sums) const {
    using Sums = LayerSums<C, l>;
    constexpr FusedLayer layer = C::layers[l];
    gather_point_shares(sums);
    const SumsOrder order = Types::order_of_sums(l == 0 && C::encodes);
    const GradientTarget& target = fused.gradient;
    float* matrix = static_cast<float*>(target.matrices) + blockIdx.x * target.part_stride +
                    layer.matrix_offset;
    float* bias =
        static_cast<float*>(target.biases) + blockIdx.x * target.part_stride + layer.bias_offset;
    TINYENC_UNROLL
    for (int i = 0; i < Sums::n_rows; ++i) {
      if (sums.point_share() != 0) continue;
      TINYENC_UNROLL
      for (int j = 0; j < Sums::n_columns; ++j) {
        this->add_gradient(matrix, layer.n_outputs, Sums::n_inputs, sums.row(i),
                           weights_of_inputs(sums.column(j), layer.n_from_previous, Sums::n_inputs),
                           sums.at[i][j], order);
      }
      if constexpr (C::has_biases) {
        this->add_gradient(bias, layer.n_outputs, 1, sums.row(i), {sums.column(0), 1},
                           sums.at[i][Sums::n_columns], order);
      }
    }
    if constexpr (l + 1 < C::n_layers) add_sums(sums.later);
  }
};

}  // namespace tinyenc::cuda
