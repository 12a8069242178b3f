// A network in float32, in which a thread works alone and never waits for another.
#pragma once

#include "model.cuh"

namespace tinyenc::exported {

template <class Layer, class... Later>
struct ThreadNetwork {
  static constexpr int n_inputs = Layer::n_inputs, n_outputs = Layer::n_outputs;
  static constexpr int step = Layer::alignment;
  /// The loop over rows stays a loop, so that the code fits the instruction cache.
  static constexpr int rows_at_once = 2, steps_at_once = unrolling<n_inputs, n_inputs, 128>;

  template <class Param>
  static TINYENC_FN void forward(const Param* params, const float* input, float* y) {
    float output[n_outputs], slopes[n_outputs];
    apply(params, input, output, slopes);
    if constexpr (sizeof...(Later) > 0) {
      ThreadNetwork<Later...>::forward(params, output, y);
    } else {
      copy<n_outputs>(output, y);
    }
  }

  /// Adds to `dinput`.
  template <class Param, class Loss>
  static TINYENC_FN void forward_backward(const Param* params, const float* input, Loss& loss,
                                          float* dinput, float* dparams) {
    float output[n_outputs], slopes[n_outputs], doutput[n_outputs] = {};
    apply(params, input, output, slopes);
    if constexpr (sizeof...(Later) > 0) {
      ThreadNetwork<Later...>::forward_backward(params, output, loss, doutput, dparams);
    } else {
      loss(static_cast<const float*>(output), +doutput);
    }
    TINYENC_UNROLL_BY(1)
    for (int row = 0; row < n_outputs; ++row) {
      const float dz = Layer::is_curved
                           ? doutput[row] * slopes[row]
                           : math::times_straight_slope<Layer::kind>(output[row], doutput[row]);
      if (dz == 0) continue;
      for_each_weight(params, row, [&](int i, float weight) TINYENC_LAMBDA {
        dinput[i] = math::fma(weight, dz, dinput[i]);
      });
      if (dparams) add_gradient(row, dz, input, dparams);
    }
  }

 private:
  template <class Param, class Visit>
  static TINYENC_FN void for_each_weight(const Param* params, int row, Visit visit) {
    TINYENC_UNROLL_BY(steps_at_once)
    for (int first = 0; first < n_inputs; first += step) {
      float weights[step];
      read_values<step, step>(params + Layer::matrix + row * n_inputs + first, weights);
      TINYENC_UNROLL
      for (int i = 0; i < step; ++i) visit(first + i, weights[i]);
    }
  }

  template <class Param>
  static TINYENC_FN void apply(const Param* params, const float* input, float* output,
                               float* slopes) {
    TINYENC_UNROLL_BY(rows_at_once)
    for (int row = 0; row < n_outputs; ++row) {
      float z = Layer::bias_of(params, row);
      for_each_weight(params, row, [&](int i, float weight) TINYENC_LAMBDA {
        z = math::fma(weight, input[i], z);
      });
      const auto activated = Layer::activate(z);
      output[row] = activated.value;
      if (Layer::is_curved) slopes[row] = activated.slope;
    }
  }

  static TINYENC_FN void add_gradient(int row, float dz, const float* input, float* dparams) {
    if constexpr (Layer::has_bias) add_values<1, 1>(dparams + Layer::bias + row, &dz);
    TINYENC_UNROLL_BY(steps_at_once)
    for (int first = 0; first < n_inputs; first += step) {
      float products[step];
      TINYENC_UNROLL
      for (int i = 0; i < step; ++i) products[i] = dz * input[first + i];
      add_values<step, step>(dparams + Layer::matrix + row * n_inputs + first, products);
    }
  }
};

}  // namespace tinyenc::exported
