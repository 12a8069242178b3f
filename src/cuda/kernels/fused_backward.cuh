// A run of layers backward, with or without tangents, in one kernel. It computes the activations
// again on its way up, and sums each matrix's gradient on its way down.
#pragma once

#include "cuda/kernels/block_sum.cuh"
#include "cuda/kernels/fused_sums.cuh"

namespace tinyenc::cuda {

template <class C>
struct FusedBackward : FusedSums<C> {
  using Layers = FusedSums<C>;
  using Layers::fused;
  using Layers::Layers;
  using Layers::n_orders;
  using Layers::n_warps;
  using Layers::warp;
  using Layers::warp_points;
  using typename Layers::Number;
  using typename Layers::Piece;
  using typename Layers::T;
  using typename Layers::Types;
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
    if constexpr (C::wants_gradient) sums.pin_all();
    this->for_each_tile([&] {
      if (C::encodes) begin_tile();
      Inputs<0> input = this->first_input([](const auto&) {});
      Previous<0> slopes;
      if constexpr (C::input_slopes_column >= 0) {
        slopes = this->template read_rows<Layers::template previous_width<0>>(
            fused.kept, true, C::input_slopes_column);
      }
      prefetch_upstream();
      if (!C::encodes) begin_tile();
      Features dfeatures;
      Previous<0> gradient = pull_back_from<0>(input, slopes, dfeatures, sums);
      this->write_rows(fused.input_gradient, gradient);
      if constexpr (C::encodes && C::wants_dfeatures) pull_back_encoding(dfeatures);
    });
    if constexpr (Types::uses_warpgroups) wait_for_products<0>();
    if constexpr (C::wants_gradient) {
      sums.pin_all();
      this->add_sums(sums);
    }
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

  /// A team is the warps that divide a matrix's gradient, and so read each other's points.
  TINYENC_FN void wait_for_team() const {
    if constexpr (C::team_warps == 1) {
      __syncwarp();
    } else if constexpr (C::team_warps == n_warps) {
      __syncthreads();
    } else {
      asm volatile("bar.sync %0, %1;" ::"r"(1 + warp / C::team_warps),
                   "n"(C::team_warps * warp_size)
                   : "memory");
    }
  }

  /// Waits until no warp reads the last points' tiles.
  TINYENC_FN void begin_tile() const {
    if constexpr (Types::uses_warpgroups && C::wants_gradient) wait_for_products<0>();
    wait_for_team();
  }

  template <int width, class TileOf>
  TINYENC_FN void store_rows(Rows<width>& rows, TileOf tile_of) const {
    rows.for_each([&](int order, int m, int n, Piece& piece) {
      Types::store(tile_of(order), warp * warp_points + m * block_side, n * block_side, piece);
    });
  }

  TINYENC_FN void prefetch_upstream() const {
    if constexpr (C::ends_network) {
      this->prefetch_next(this->at_end(fused.dy[0]), sizeof(TypeOf<C::dy_type>), n_outputs);
    } else {
      this->prefetch_next(fused.output_gradient[0], sizeof(T), n_outputs);
    }
  }

  /// The loss's gradient before the last activation, whose input is z.
  TINYENC_FN Block<float> loss_gradient(const Place& place, const Block<float>& z) const {
    const auto targets = place.read<float, float>(this->at_end(fused.dy[0]), n_outputs);
    const auto densities =
        C::has_pdf ? place.read<float, float>(this->at_end(fused.dy[1]), n_outputs) : targets;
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
        gradient.for_each([&](int order, int m, int n, Piece&) {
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
    constexpr bool was_encoded = l == 0 && C::encodes;
    if constexpr (C::wants_gradient && !was_encoded) store_rows(input, input_tile);
    Outputs<l> gradient;
    if constexpr (l == last) {
      gradient = upstream(input);
    } else {
      Outputs<l> own_slopes;
      auto next = this->template input_of<l + 1>(this->template apply<l>(input, own_slopes));
      gradient = pull_back_from<l + 1>(next, own_slopes, dfeatures, sums.later);
    }
    if constexpr (C::wants_gradient)
      store_rows(gradient, [](int order) { return Layers::template gradient_tile<l>(order); });

    constexpr int previous_width = Layers::template previous_width<l>;
    Previous<l> earlier;
    const auto finish = [&](int m, int n, const Block<Number>& product) {
      if (n >= previous_width / block_side) {
        add_to_dfeatures<l>(m, n - previous_width / block_side, product, dfeatures);
        return;
      }
      // Reading the input back from its tile leaves its registers to the sums.
      const int row = warp * warp_points + m * block_side;
      const Piece kept =
          C::wants_gradient ? Types::load(input_tile(0), row, n * block_side) : input.at[0][m][n];
      pull_back_activation<ActivationOf<l - 1>>(product, kept, slopes, m, n, earlier);
    };
    constexpr int end = C::wants_dfeatures ? Layers::template in_width<l> : previous_width;
    constexpr bool goes_on = end > 0;
    if constexpr (C::wants_gradient && Types::uses_warpgroups) {
      // The barrier passes while the product for the earlier layer runs, and that product finishes
      // while the matrix's gradient runs, so the tensor cores always have work.
      constexpr bool is_asynchronous = LayerSums<C, l>::uses_warpgroups;
      const auto add_to_sums = [&]<int part, int n_parts>(Part<part, n_parts>) {
        if constexpr (part == 0) {
          if (is_asynchronous) publish_tiles();
          wait_for_products<goes_on>();
          wait_for_team();
          if constexpr (C::has_biases || !is_asynchronous)
            Layers::template accumulate<!is_asynchronous>(sums);
        }
        if constexpr (is_asynchronous) Layers::template start_accumulating<part, n_parts>(sums);
      };
      if constexpr (goes_on) {
        this->template multiply<l, true, end, is_asynchronous>(gradient, finish, add_to_sums);
      } else {
        add_to_sums(Part<0, 1>{});
      }
    } else {
      if constexpr (goes_on) this->template multiply<l, true, end>(gradient, finish);
      if constexpr (C::wants_gradient) {
        wait_for_team();
        Layers::template accumulate<true>(sums);
        TINYENC_UNROLL
        for (auto& blocks : sums.at) pin(blocks);
      }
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
  static TINYENC_FN void pull_back_activation(const Block<Number>& gradient, const Piece& output,
                                              const Rows<width>& slopes, int m, int n,
                                              Rows<width>& result) {
    if constexpr (Function::kind == Activation::ReLU && sizeof(T) == 2) {
      result.set(m, n, gradient);
      TINYENC_UNROLL
      for (int order = 0; order < n_orders; ++order)
        keep_where_nonzero(result.at[order][m][n], output);
    } else if constexpr (Function::is_curved) {
      result.set(m, n, Layers::template pull_back<Function>(gradient, slopes.get(m, n)));
    } else {
      const Block<float> values = Types::block_of(output);
      result.set(m, n,
                 Layers::template pull_back<Function>(gradient, Layers::joined(values, values)));
    }
  }

  TINYENC_FN void pull_back_encoding(Features& dfeatures) const {
    dfeatures.for_each([&](int, int m, int n, Piece& piece) {
      Layers::template gradient_tile<-1>().store(warp * warp_points + m * block_side,
                                                 n * block_side, piece);
    });
    __syncwarp();
    this->own_features(Layers::template gradient_tile<-1>())
        .pull_back(fused.x, fused.dx, this->gradient_unit(), typename C::Leaves{});
  }
};

template <class C>
TINYENC_FN void fused_backward(const FusedArguments& arguments) {
  FusedBackward<C>(arguments).run();
}

}  // namespace tinyenc::cuda
