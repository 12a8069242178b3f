// A run of layers backward, with or without tangents, in one kernel. It computes the activations
// again, and keeps each matrix's gradient in float32 registers until the block has no points left.
#pragma once

#include "cuda/kernels/block_sum.cuh"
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
  static constexpr bool uses_warpgroups =
      has_warpgroups && row_warps == 4 && all_rows % 4 == 0 && all_columns % column_warps == 0;

  const u32 warp = warp_index();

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
struct FusedBackward : FusedLayers<C> {
  using Layers = FusedLayers<C>;
  using Layers::fused;
  using Layers::Layers;
  using Layers::n_orders;
  using Layers::n_warps;
  using Layers::warp;
  using Layers::warp_points;
  using typename Layers::Number;
  using typename Layers::T;
  template <int width>
  using Rows = typename Layers::template Rows<width>;
  template <int l>
  using Inputs = Rows<Layers::template in_width<l>>;
  template <int l>
  using Previous = Rows<Layers::template previous_width<l>>;
  template <int l>
  using Outputs = Rows<Layers::template out_width<l>>;
  using Features = Rows<C::encoding_width>;
  template <int l>
  using ActivationOf = typename Layers::template ActivationOf<l>;

  TINYENC_FN void run() {
    LayerSums<C> sums;
    this->for_each_tile([&] {
      prefetch_upstream();
      // The other warps may still be reading the last tile's inputs.
      if (C::encodes) wait_for_tiles();
      Inputs<0> input = this->first_input([](const auto&) {});
      Previous<0> slopes;
      if constexpr (C::input_slopes_column >= 0) {
        slopes = this->template read_rows<Layers::template previous_width<0>>(
            fused.kept, true, C::input_slopes_column);
      }
      if (!C::encodes) wait_for_tiles();
      Features dfeatures;
      Previous<0> gradient = pull_back_from<0>(input, slopes, dfeatures, sums);
      this->write_rows(fused.input_gradient, gradient);
      if constexpr (C::encodes && C::wants_dfeatures) pull_back_encoding(dfeatures);
    });
    if constexpr (C::wants_gradient) add_sums(sums);
    if constexpr (C::loss >= 0) add_loss();
  }

 private:
  static constexpr int last = C::n_layers - 1, n_outputs = C::layers[last].n_outputs;

  mutable float own_loss = 0;  ///< the sum of this thread's terms

  /// Whether any of the layers from `begin` to `end` reads the features.
  template <int begin, int end>
  static TINYENC_FN constexpr bool reads_features() {
    if constexpr (begin == end) {
      return false;
    } else {
      constexpr bool reads = C::layers[begin].n_from_encoding > 0;
      return reads || reads_features<begin + 1, end>();
    }
  }

  static TINYENC_FN void wait_for_tiles() {
    C::warps_share_points ? __syncthreads() : __syncwarp();
  }

  /// The gradient before layer l's activation. Two tiles take turns, so one barrier a layer is
  /// enough.
  template <int l>
  static TINYENC_FN auto gradient_tile(int order = 0) {
    constexpr bool is_odd = l & 1;
    const typename Layers::template PointTile<is_odd ? C::odd_tile_width : C::even_tile_width> tile{
        Layers::template shared_at<T>(is_odd ? C::odd_tile : C::even_tile)};
    return tile.from_row(order * n_warps * warp_points);
  }

  template <int width, class TileOf>
  TINYENC_FN void store_rows(Rows<width>& rows, TileOf tile_of) const {
    rows.for_each([&](int order, int m, int n, Fragment& fragment) {
      tile_of(order).store(warp * warp_points + m * block_side, n * block_side, fragment);
    });
  }

  TINYENC_FN void prefetch_upstream() const {
    if constexpr (C::ends_network) {
      this->prefetch_next(fused.dy[0], sizeof(TypeOf<C::dy_type>), n_outputs);
    } else {
      this->prefetch_next(fused.output_gradient[0], 2, n_outputs);
    }
  }

  /// The loss's gradient before the last activation, whose input is z.
  TINYENC_FN Block<float> loss_gradient(const Place& place, const Block<float>& z) const {
    const auto targets = place.read<float, float>(fused.dy[0], n_outputs);
    const auto densities = C::has_pdf ? place.read<float, float>(fused.dy[1], n_outputs) : targets;
    const auto activated = each([](float x) { return ActivationOf<last>::at(x); }, z);
    const auto y =
        this->in_units(place, n_outputs, each([](auto x) { return x.value; }, activated));
    const auto slopes =
        this->before_units(place, n_outputs, each([](auto x) { return x.slope; }, activated));
    Block<float> gradient = {};
    TINYENC_UNROLL
    for (int i = 0; i < 8; ++i) {
      const int half = i / 4, j = i % 4;
      if (place.first_feature + j >= n_outputs) continue;  // No lane has such an output.
      const float density = C::has_pdf ? densities.at[half][j] : 1.f;
      const auto term = math::loss_term(math::LossKind(C::loss), y.at[half][j], targets.at[half][j],
                                        density, 0.f);
      const float weight = C::has_pdf ? fused.loss_weight / density : fused.loss_weight;
      const bool exists = place.has_point(half) && place.feature() + j < n_outputs;
      own_loss += exists ? term.value * weight : 0.f;
      gradient.at[half][j] =
          exists ? term.slope * weight * fused.loss_scale * slopes.at[half][j] : 0.f;
    }
    return gradient;
  }

  /// The sum has one order. The weights are done with, so it takes their memory.
  TINYENC_FN void add_loss() const {
    float* const of_warps = Layers::template shared_at<float>(0);
    const float of_warp = sum_over_warp(own_loss);
    __syncthreads();
    if (lane_index() == 0) of_warps[warp] = of_warp;
    __syncthreads();
    const float sum = sum_over_warp(lane_index() < n_warps ? of_warps[lane_index()] : 0.f);
    if (threadIdx.x == 0) fused.loss_sums[blockIdx.x] += sum;
  }

  TINYENC_FN Outputs<last> upstream(Inputs<last>& input) const {
    constexpr int width = Layers::template out_width<last>;
    if constexpr (!C::ends_network) {
      return this->template read_rows<width>(fused.output_gradient, false);
    } else if constexpr (C::loss >= 0) {
      Outputs<last> gradient;
      this->template multiply<last, false>(input, [&](int m, int n, const Block<float>& z) {
        gradient.set(m, n, loss_gradient(this->place(m, n), z));
      });
      return gradient;
    } else {
      Outputs<last> gradient;
      const auto finish = [&](int m, int n, const Block<Number>& z) {
        const Place place = this->place(m, n);
        gradient.set(m, n,
                     this->template output_gradient<ActivationOf<last>>(
                         place, n_outputs, z, this->read_upstream(place, n_outputs)));
      };
      if constexpr (ActivationOf<last>::kind != Activation::None || C::y_type >= 0) {
        this->template multiply<last, false>(input, finish);
      } else {
        gradient.for_each([&](int order, int m, int n, Fragment&) {
          if (order == 0) finish(m, n, {});
        });
      }
      return gradient;
    }
  }

  /// Goes up from layer l to the last and back down. Returns the gradient before the activation
  /// of the previous layer, whose `slopes` count only if it is curved.
  template <int l>
  TINYENC_FN Previous<l> pull_back_from(Inputs<l>& input, const Previous<l>& slopes,
                                        Features& dfeatures, LayerSums<C, l>& sums) const {
    const auto input_tile = [](int order) { return Layers::template input_tile<l>(order); };
    if constexpr (C::wants_gradient && !(l == 0 && C::encodes)) store_rows(input, input_tile);
    Outputs<l> gradient;
    if constexpr (l == last) {
      gradient = upstream(input);
    } else {
      Outputs<l> own_slopes;
      auto next = this->template input_of<l + 1>(this->template apply<l>(input, own_slopes));
      gradient = pull_back_from<l + 1>(next, own_slopes, dfeatures, sums.later);
    }
    if constexpr (C::wants_gradient)
      store_rows(gradient, [](int order) { return gradient_tile<l>(order); });

    constexpr int previous_width = Layers::template previous_width<l>;
    Previous<l> earlier;
    const auto finish = [&](int m, int n, const Block<Number>& product) {
      if (n >= previous_width / block_side) {
        add_to_dfeatures<l>(m, n - previous_width / block_side, product, dfeatures);
        return;
      }
      // Reading the input back from its tile leaves its registers to the sums.
      const int row = warp * warp_points + m * block_side;
      const Fragment kept =
          C::wants_gradient ? input_tile(0).load(row, n * block_side) : input.at[0][m][n];
      pull_back_activation<ActivationOf<l - 1>>(product, kept, slopes, m, n, earlier);
    };
    constexpr int end = C::wants_dfeatures ? Layers::template in_width<l> : previous_width;
    constexpr bool goes_on = end > 0;
    if constexpr (C::wants_gradient && LayerSums<C, l>::uses_warpgroups) {
      publish_tiles();
      wait_for_tiles();
      if constexpr (C::has_biases) accumulate<false>(sums);
      const auto start = [&] { start_accumulating(sums); };
      if constexpr (goes_on) this->template multiply<l, true, end>(gradient, finish, start);
      if constexpr (!goes_on) start();
      wait_for_products<0>();
    } else {
      if constexpr (goes_on) this->template multiply<l, true, end>(gradient, finish);
      if constexpr (C::wants_gradient) {
        wait_for_tiles();
        accumulate<true>(sums);
      }
    }
    if constexpr (C::wants_gradient) {
      TINYENC_UNROLL
      for (auto& blocks : sums.at) pin(blocks);
    }
    return earlier;
  }

  /// The sum stays in registers until the kernel's first layer that reads the features has its say.
  template <int l>
  TINYENC_FN void add_to_dfeatures(int m, int n, Block<Number> block, Features& dfeatures) const {
    if constexpr (reads_features<l + 1, C::n_layers>()) {
      block = each([](Number a, Number b) { return a + b; }, block, dfeatures.get(m, n));
    }
    if constexpr (C::encodes || reads_features<0, l>()) {
      dfeatures.set(m, n, block);
    } else {
      this->template write_dfeatures<C::adds_dfeatures>(this->place(m, n), C::encoding_width,
                                                        block);
    }
  }

  template <class Function, int width>
  static TINYENC_FN void pull_back_activation(const Block<Number>& gradient, const Fragment& output,
                                              const Rows<width>& slopes, int m, int n,
                                              Rows<width>& result) {
    if constexpr (Function::kind == Activation::ReLU) {
      result.set(m, n, gradient);
      TINYENC_UNROLL
      for (int order = 0; order < n_orders; ++order)
        keep_where_nonzero(result.at[order][m][n], output);
    } else if constexpr (Function::is_curved) {
      result.set(m, n, Layers::template pull_back<Function>(gradient, slopes.get(m, n)));
    } else {
      const Block<float> values = widened<T>(output);
      result.set(m, n,
                 Layers::template pull_back<Function>(gradient, Layers::joined(values, values)));
    }
  }

  TINYENC_FN void pull_back_encoding(Features& dfeatures) const {
    store_rows(dfeatures, [](int) { return gradient_tile<-1>(); });
    __syncwarp();
    this->own_features(gradient_tile<-1>())
        .pull_back(fused.x, fused.dx, this->gradient_unit(), typename C::Leaves{});
  }

  template <int l>
  static TINYENC_FN void start_accumulating(LayerSums<C, l>& sums) {
    using Sums = LayerSums<C, l>;
    constexpr int n_points = n_warps * warp_points / Sums::point_warps;
    const int first = sums.point_share() * n_points;
    begin_products();
    TINYENC_UNROLL
    for (int order = 0; order < n_orders; ++order) {
      const auto gradient = gradient_tile<l>(n_orders - 1 - order).from_row(first);
      auto input = Layers::template input_tile<l>(order).from_row(first);
      input.values = input.at(0, sums.column(0));
      TINYENC_UNROLL
      for (int i = 0; i < n_points / block_side * Sums::n_rows; ++i) {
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
        Factor inputs[Sums::n_columns];
        TINYENC_UNROLL
        for (int j = 0; with_matrix && j < Sums::n_columns; ++j) {
          inputs[j] =
              Layers::template input_tile<l>(order).right_over_rows(point, sums.column_to_read(j));
        }
        TINYENC_UNROLL
        for (int i = 0; i < Sums::n_rows; ++i) {
          const Fragment gradient =
              gradient_tile<l>(n_orders - 1 - order).left_over_rows(point, sums.row_to_read(i));
          TINYENC_UNROLL
          for (int j = 0; with_matrix && j < Sums::n_columns; ++j)
            multiply_add<T>(sums.at[i][j], gradient, inputs[j]);
          if constexpr (C::has_biases) {
            if (order == 0) multiply_add<T>(sums.at[i][Sums::n_columns], gradient, all_ones<T>());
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
                           sums.at[i][j]);
      }
      if constexpr (C::has_biases) {
        this->add_gradient(bias, layer.n_outputs, 1, sums.row(i), {sums.column(0), 1},
                           sums.at[i][Sums::n_columns]);
      }
    }
    if constexpr (l < last) add_sums(sums.later);
  }
};

template <class C>
TINYENC_FN void fused_backward(const FusedArguments& arguments) {
  FusedBackward<C>(arguments).run();
}

}  // namespace tinyenc::cuda
