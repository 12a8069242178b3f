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

  /// `previous` is the previous layer's output, if there is such a layer.
  template <class Param>
  static TINYENC_FN void forward(const Param* params, const float* features, float* y,
                                 const float* previous = nullptr) {
    float output[n_outputs], slopes[n_outputs];
    apply(params, previous, features, output, slopes);
    if constexpr (sizeof...(Later) > 0) {
      ThreadNetwork<Later...>::forward(params, features, y, output);
    } else {
      copy<n_outputs>(output, y);
    }
  }

  /// Adds to `dfeatures` and `dprevious`.
  template <class Param, class Loss>
  static TINYENC_FN void forward_backward(const Param* params, const float* features, Loss& loss,
                                          float* dfeatures, float* dparams,
                                          const float* previous = nullptr,
                                          float* dprevious = nullptr) {
    float output[n_outputs], slopes[n_outputs], doutput[n_outputs] = {};
    apply(params, previous, features, output, slopes);
    if constexpr (sizeof...(Later) > 0) {
      ThreadNetwork<Later...>::forward_backward(params, features, loss, dfeatures, dparams, output,
                                                doutput);
    } else {
      loss(static_cast<const float*>(output), +doutput);
    }
    TINYENC_UNROLL_BY(1)
    for (int row = 0; row < n_outputs; ++row) {
      const float dz = Layer::pull_back(doutput[row], Layer::is_curved ? slopes[row] : output[row]);
      if (dz == 0) continue;
      for_each_weight(params, row, [&](int i, float weight) TINYENC_LAMBDA {
        float& sum = Layer::input(dprevious, dfeatures, i);
        sum = math::fma(weight, dz, sum);
      });
      if (dparams) add_gradient(row, dz, previous, features, dparams);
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
  static TINYENC_FN void apply(const Param* params, const float* previous, const float* features,
                               float* output, float* slopes) {
    TINYENC_UNROLL_BY(rows_at_once)
    for (int row = 0; row < n_outputs; ++row) {
      float z = Layer::bias_of(params, row);
      for_each_weight(params, row, [&](int i, float weight) TINYENC_LAMBDA {
        z = math::fma(weight, Layer::input(previous, features, i), z);
      });
      const auto activated = Layer::activate(z);
      output[row] = activated.value;
      if (Layer::is_curved) slopes[row] = activated.slope;
    }
  }

  static TINYENC_FN void add_gradient(int row, float dz, const float* previous,
                                      const float* features, float* dparams) {
    if constexpr (Layer::has_bias) add_values<1, 1>(dparams + Layer::bias + row, &dz);
    TINYENC_UNROLL_BY(steps_at_once)
    for (int first = 0; first < n_inputs; first += step) {
      float products[step];
      TINYENC_UNROLL
      for (int i = 0; i < step; ++i) products[i] = dz * Layer::input(previous, features, first + i);
      add_values<step, step>(dparams + Layer::matrix + row * n_inputs + first, products);
    }
  }
};

}  // namespace tinyenc::exported
