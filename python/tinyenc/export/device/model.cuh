// An encoding, then a network. A `Network` has one point a thread at both of its ends:
//
//   forward(params, features, y)
//   forward_backward(params, features, loss, dfeatures, dparams)    calls loss(y, dy) in between
#pragma once

#include "memory.cuh"
#include "tinyenc/math/activation.h"

namespace tinyenc::exported {

inline constexpr u32 no_bias = ~0u;

template <int count>
TINYENC_FN void copy(const float* from, float* to) {
  TINYENC_UNROLL_BY((unrolling<count + 1, count, 256>))
  for (int i = 0; i < count; ++i) to[i] = from[i];
}

/// The matrix is row-major, [outputs, inputs], and `alignment` holds for each of its rows. The
/// inputs are the previous layer's outputs and then the features.
template <int n_from_previous_, int n_from_encoding_, int n_outputs_, u32 matrix_, int alignment_,
          u32 bias_, class Function>
struct KnownLayer : Function {
  static constexpr int n_from_previous = n_from_previous_, n_from_encoding = n_from_encoding_;
  static constexpr int n_inputs = n_from_previous + n_from_encoding, n_outputs = n_outputs_;
  static constexpr int alignment = alignment_;
  static constexpr u32 matrix = matrix_, bias = bias_;
  static constexpr bool has_bias = bias != no_bias;

  /// Whether input `i` is a feature, where the first `n_previous` stand for the previous layer.
  static TINYENC_FN bool is_feature(int i, int n_previous = n_from_previous) {
    return n_from_previous == 0 || (n_from_encoding > 0 && i >= n_previous);
  }

  /// Input `i`, or its gradient. It may count single values or blocks of them.
  template <class T>
  static TINYENC_FN T& input(T* previous, T* features, int i, int n_previous = n_from_previous) {
    return is_feature(i, n_previous) ? features[i - n_previous] : previous[i];
  }

  template <class Param>
  static TINYENC_FN float bias_of([[maybe_unused]] const Param* params, [[maybe_unused]] int row) {
    if constexpr (has_bias) {
      return row < n_outputs ? float(params[bias + row]) : 0;
    } else {
      return 0;
    }
  }

  static TINYENC_FN math::Activated<float> activate(float z) {
#ifdef __CUDACC__
    return Function::at(z);
#else
    // On a CPU, the maths has its exponentials only for vectors and for float64.
    const auto activated = Function::at(double(z));
    return {float(activated.value), float(activated.slope)};
#endif
  }
};

/// The network of a model that is an encoding alone.
template <int width>
struct NoNetwork {
  template <class Param>
  static TINYENC_FN void forward(const Param*, const float* features, float* y) {
    copy<width>(features, y);
  }

  template <class Param, class Loss>
  static TINYENC_FN void forward_backward(const Param*, const float* features, Loss& loss,
                                          float* dfeatures, float*) {
    loss(features, dfeatures);
  }
};

struct OutputUnit {
  float scale, offset;
};

/// A network whose outputs are then scaled and offset, each by its `Units::of(output)`.
template <class Units, int n_outputs, class Network>
struct InUnits {
  static constexpr int at_once = unrolling<n_outputs, n_outputs, 256>;

  template <class Param>
  static TINYENC_FN void forward(const Param* params, const float* features, float* y) {
    float plain[n_outputs];
    Network::forward(params, features, +plain);
    convert(plain, y);
  }

  template <class Param, class Loss>
  static TINYENC_FN void forward_backward(const Param* params, const float* features, Loss& loss,
                                          float* dfeatures, float* dparams) {
    const auto own_loss = [&](const float* plain, float* gradient) TINYENC_LAMBDA {
      float y[n_outputs];
      convert(plain, y);
      loss(static_cast<const float*>(y), gradient);
      TINYENC_UNROLL_BY(at_once)
      for (int i = 0; i < n_outputs; ++i) gradient[i] *= Units::of(i).scale;
    };
    Network::forward_backward(params, features, own_loss, dfeatures, dparams);
  }

 private:
  static TINYENC_FN void convert(const float* plain, float* y) {
    TINYENC_UNROLL_BY(at_once)
    for (int i = 0; i < n_outputs; ++i)
      y[i] = math::fma(plain[i], Units::of(i).scale, Units::of(i).offset);
  }
};

template <int n_inputs, int n_features, int n_outputs, class Encoding, class Network>
struct Model {
  template <class Param>
  static TINYENC_FN void forward(const Param* stored, const float* x, float* y) {
    const auto* params = readable(stored);
    float features[n_features + 1];  // An Empty encoding has none, and an array cannot.
    Encoding::forward(params, x, +features);
    Network::forward(params, features, y);
  }

  template <class Param, class Loss>
  static TINYENC_FN void forward_backward(const Param* stored, const float* x, Loss loss, float* dx,
                                          float* dparams) {
    const auto* params = readable(stored);
    // Local arrays stay in registers. The compiler drops `gradient` where `dx` is `nullptr`.
    float point[n_inputs], gradient[n_inputs] = {};
    float features[n_features + 1], dfeatures[n_features + 1] = {};
    copy<n_inputs>(x, point);
    Encoding::forward(params, +point, +features);
    Network::forward_backward(params, features, loss, dfeatures, dparams);
    // Finding each level's cell again is cheaper than holding them all while the network runs.
    TINYENC_UNROLL_BY((unrolling<n_inputs, n_inputs, 256>))
    for (float& value : point) forget(value);
    Encoding::backward(params, +point, +dfeatures, +gradient, dparams);
    if (dx) copy<n_inputs>(gradient, dx);
  }

  template <class Param>
  static TINYENC_FN void backward(const Param* params, const float* x, const float* dy, float* dx,
                                  float* dparams) {
    const auto loss = [&](const float*, float* own) TINYENC_LAMBDA { copy<n_outputs>(dy, own); };
    forward_backward(params, x, loss, dx, dparams);
  }
};

}  // namespace tinyenc::exported
