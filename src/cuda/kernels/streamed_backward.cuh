// The gradient before the last activation, taken back through all the layers of a wide network in
// one kernel. It leaves each layer's gradient in memory, for the gradients of the matrices.
#pragma once

#include "cuda/kernels/streamed_layers.cuh"

namespace tinyenc::cuda {

/// A lane holds the gradient after an activation, and pulls it back while the next product runs.
template <class C>
struct StreamedBackward : StreamedLayers<C> {
  using Layers = StreamedLayers<C>;
  using Layers::Layers;
  using Layers::streamed;
  using typename Layers::Hidden;
  using typename Layers::Number;
  using typename Layers::Signs;
  using typename Layers::T;
  using typename Layers::Values;

  const int last = streamed.n_layers - 1;

  TINYENC_FN void run() {
    request_last_gradient(0);
    this->for_each_tile([&] {
      bool has_dfeatures = false;
      TINYENC_UNROLL_BY(1)
      for (int l = last; l >= 0; --l) take_back(l, has_dfeatures);
    });
  }

 private:
  TINYENC_FN void request_last_gradient(int tiles_ahead) const {
    this->request_input(streamed.output_gradient, streamed.layers[last].n_outputs, tiles_ahead);
  }

  TINYENC_FN void take_back(int l, bool& has_dfeatures) {
    const StreamedLayer& layer = streamed.layers[l];
    const int n_steps = Values::count_in(layer.n_outputs);
    if (Layers::has_signs && l < last) wait_for_copies<0>();
    if (l == last - 1) request_last_gradient(1);
    if (Layers::has_signs && l > 0) request_signs(l - 1);
    auto gradient_of = gradients_of(l);
    const bool gives_dfeatures = C::wants_dfeatures && layer.n_from_encoding > 0;
    if (gives_dfeatures) {
      this->multiply_end(
          n_steps, [&](int step) { return gradient_of(step, true); },
          [&](const Place& place, const Block<Number>& sums) {
            if (has_dfeatures) return add_to_dfeatures(place, sums);
            this->template write_dfeatures<false>(place, C::end_columns, sums);
          });
      has_dfeatures = true;
    }
    if (l > 0) {
      this->multiply_hidden(
          n_steps,
          [&](int step, int pass) { return gradient_of(step, pass == 0 && !gives_dfeatures); },
          [](int, const Block<float>* sums) {
            Values values;
            TINYENC_UNROLL
            for (int n = 0; n < Values::n_blocks; ++n) values.set(n, sums[n]);
            return values;
          });
    } else if (!C::wants_dfeatures) {
      TINYENC_UNROLL_BY(4)
      for (int step = 0; step < n_steps; ++step) gradient_of(step, true);
    }
  }

  /// Gives the steps of the gradient before layer l's activation, and writes each on its first use.
  TINYENC_FN auto gradients_of(int l) const {
    const StreamedLayer& layer = streamed.layers[l];
    const auto slopes = this->steps_of(streamed.kept, layer.slopes_column, layer.n_outputs);
    const auto written =
        this->steps_of(streamed.input_gradient, layer.output_column, layer.n_outputs);
    Values ahead = {};
    if (Hidden::is_curved && l < last) ahead = slopes.read(0);
    const int to_next_layer = streamed.layers[max(l - 1, 0)].slopes_column - layer.slopes_column;
    return [=, is_last = l == last](int step, bool is_first_use) mutable {
      Values values = Layers::held(is_last ? step + Layers::hidden_steps : step);
      if (is_last || !is_first_use) return values;
      if constexpr (Hidden::is_curved) {
        TINYENC_UNROLL
        for (int n = 0; n < Values::n_blocks; ++n) {
          values.set(n, Layers::rows_of(Layers::template pull_back<Hidden>(
                            Layers::numbers_of(values.get(n)), Layers::numbers_of(ahead.get(n)))));
        }
        ahead = slopes.read(step + 1);
        if (l > 0) slopes.prefetch(step, to_next_layer);
      } else if constexpr (Layers::has_signs) {
        pull_back_by_signs(values, {Layers::held_signs(l, 0).at[step],
                                    Layers::held_signs(l, Layers::lane_points - 1).at[step]});
      }
      if constexpr (C::wants_gradient) written.write(step, values);
      if constexpr (C::n_passes > 1 || C::wants_dfeatures) Layers::hold(step, values);
      return values;
    };
  }

  static TINYENC_FN void pull_back_by_signs(Values& values, const u32 (&signs)[2]) {
    TINYENC_UNROLL
    for (int n = 0; n < Values::n_blocks; ++n) {
      if constexpr (sizeof(T) == 2 && Hidden::kind == Activation::ReLU) {
        Fragment gradient = values.fragment(n), mask;
        TINYENC_UNROLL
        for (int i = 0; i < 4; ++i)
          mask.at[i / 2][i % 2] = signs[i / 2] * 0x1001 & 0x10001 << (2 * n + i % 2);
        keep_where_nonzero(gradient, mask);
        values.set(n, gradient);
      } else {
        Block<float> kept;
        TINYENC_UNROLL
        for (int i = 0; i < 8; ++i)
          kept.at[i / 4][i % 4] = signs[i / 4] & 1 << Values::sign_bit(4 * n + i % 4) ? 1 : 0;
        values.set(n, each([](float d, float at) { return Hidden::pull_back(d, at); },
                           values.get(n), kept));
      }
    }
  }

  TINYENC_FN void request_signs(int l) const {
    this->for_each_row_of_signs(l, [](Signs& held, const Signs& kept) { start_copy(held, kept); });
    end_copy_group();
  }

  /// One thread makes all the additions to a value, so they keep their order.
  TINYENC_FN void add_to_dfeatures(const Place& place, const Block<Number>& sums) const {
    const Block<float> rows = Layers::rows_of(sums);
    TINYENC_UNROLL
    for (int row = 0; row < 2; ++row) {
      const int half = row % Layers::lane_points, order = row / Layers::lane_points;
      const float unit = this->gradient_unit(order);
      const Block<float> terms = each([&](float x) { return x * unit; }, rows);
      float* to = element<float>(streamed.dfeatures[order], place.point(half), place.feature());
      if (place.has_point(half)) add_atomically<4, true>(to, terms.at[row]);
    }
  }
};

template <class C>
TINYENC_FN void streamed_backward(const StreamedArguments& arguments) {
  StreamedBackward<C>(arguments).run();
}

}  // namespace tinyenc::cuda
