// A network on tensor cores, for the 32 points of a warp. Weights and hidden values are rounded to
// float16; sums, outputs and the gradients that leave the network are float32.
#pragma once

#include "model.cuh"
#include "tensor_cores.cuh"
#include "warp_blocks.cuh"

namespace tinyenc::exported {

/// What a layer reads. `previous` is null in the first.
struct Inputs {
  const Fragment *previous, *features;
};

/// One layer's three products. Weights outside the matrix are zeros, which pads it to whole blocks.
template <class Warp, class Layer>
struct WarpLayer : Blocks<Warp> {
  using Base = Blocks<Warp>;
  static constexpr int previous_blocks = blocks_in<Layer::n_from_previous>;
  static constexpr int in_blocks = blocks_in<Layer::n_inputs>;
  static constexpr int out_blocks = blocks_in<Layer::n_outputs>;
  static constexpr int in_at_once = unrolling<in_blocks, in_blocks * out_blocks, 64>;
  static constexpr int out_at_once = unrolling<out_blocks, in_blocks * out_blocks, 64>;
  static constexpr int step = Layer::alignment < 4 ? Layer::alignment : 4;

  /// Calls finish(n, sums) for each block of the outputs, before their activation.
  template <class Param, class Finish>
  static TINYENC_FN void multiply(const Param* params, Inputs inputs, Finish finish) {
    TINYENC_UNROLL_BY(out_at_once)
    for (int n = 0; n < out_blocks; ++n) {
      Block sums;
      TINYENC_UNROLL
      for (int i = 0; i < 4; ++i) {
        const float bias = Layer::bias_of(params, n * block_width + Base::own_feature() + i);
        TINYENC_UNROLL
        for (int point = 0; point < 4; ++point) sums.at[point][i] = bias;
      }
      TINYENC_UNROLL_BY(in_at_once)
      for (int k = 0; k < in_blocks; ++k)
        Base::multiply_add(sums, block(inputs, k), weights(params, n, k));
      finish(n, sums);
    }
  }

  /// Calls finish(k, sums) for each block of the input's gradient.
  template <class Param, class Finish>
  static TINYENC_FN void pull_back(const Param* params, const Fragment* dz, Finish finish) {
    TINYENC_UNROLL_BY(in_at_once)
    for (int k = 0; k < in_blocks; ++k) {
      Block sums = {};
      TINYENC_UNROLL_BY(out_at_once)
      for (int n = 0; n < out_blocks; ++n) {
        Base::multiply_add(sums, dz[n], Base::transposed(weights(params, n, k).at));
      }
      finish(k, sums);
    }
  }

  /// Sums over the warp's points first, so that each weight takes one atomic addition.
  static TINYENC_FN void add_gradient(const Fragment* dz, Inputs inputs, float factor,
                                      float* dparams) {
    TINYENC_UNROLL_BY(out_at_once)
    for (int n = 0; n < out_blocks; ++n) {
      const Square left[] = {Base::transposed(dz[n].at), Base::transposed(dz[n].at + 2)};
      TINYENC_UNROLL_BY(in_at_once)
      for (int k = 0; k < in_blocks; ++k) {
        const int column = own_column(k);
        const Square first = Base::transposed(block(inputs, k).at);
        add_product(left, n, factor, first, Base::transposed(block(inputs, k).at + 2),
                    [&](int row, float* sums) TINYENC_LAMBDA {
                      TINYENC_UNROLL
                      for (int i = 0; i < 4; i += step) {
                        if (column + i >= end_column(k)) continue;
                        add_values<step, step>(dparams + index_of(row, column + i), sums + i);
                      }
                    });
      }
      if constexpr (Layer::has_bias) {
        const u32 two = Warp::round_pair(1, 1);
        const Square ones = {{{two, two}, {two, two}}};
        add_product(left, n, factor, ones, ones, [&](int row, float* sums) TINYENC_LAMBDA {
          if (Base::own_feature() == 0) add_values<1, 1>(dparams + Layer::bias + row, sums);
        });
      }
    }
  }

 private:
  /// This is no lambda, since NVRTC up to 13.0 takes a generic one for a host function.
  template <class Add>
  static TINYENC_FN void add_product(const Square* left, int n, float factor, Square first,
                                     Square second, Add add) {
    float sums[2][4] = {};
    Base::multiply_add(sums, left[0].at, first);
    Base::multiply_add(sums, left[1].at, second);
    TINYENC_UNROLL
    for (int half = 0; half < 2; ++half) {
      TINYENC_UNROLL
      for (float& sum : sums[half]) sum *= factor;
      const int row = n * block_width + Base::own_row(half);
      if (row < Layer::n_outputs) add(row, sums[half]);
    }
  }

  static TINYENC_FN const Fragment& block(Inputs inputs, int k) {
    return Layer::input(inputs.previous, inputs.features, k, previous_blocks);
  }

  /// The features start a new block, but in the matrix they follow the previous layer at once.
  static TINYENC_FN int own_column(int k) {
    constexpr int gap = previous_blocks * block_width - Layer::n_from_previous;
    return k * block_width + Base::own_feature() -
           (Layer::is_feature(k, previous_blocks) ? gap : 0);
  }
  static TINYENC_FN int end_column(int k) {
    return Layer::is_feature(k, previous_blocks) ? Layer::n_inputs : Layer::n_from_previous;
  }

  static TINYENC_FN u32 index_of(int row, int column) {
    return Layer::matrix + row * Layer::n_inputs + column;
  }

  template <class Param>
  static TINYENC_FN Square weights(const Param* params, int n, int k) {
    Square square;
    const int column = own_column(k);
    TINYENC_UNROLL
    for (int half = 0; half < 2; ++half) {
      const int row = n * block_width + Base::own_row(half);
      Param values[4] = {};
      TINYENC_UNROLL
      for (int i = 0; i < 4; i += step) {
        if (row >= Layer::n_outputs || column + i >= end_column(k)) continue;
        read_values<step, step>(params + index_of(row, column + i), values + i);
      }
      square.at[half][0] = Warp::round_pair(values[0], values[1]);
      square.at[half][1] = Warp::round_pair(values[2], values[3]);
    }
    return square;
  }
};

template <class Warp, class Layer, class... Later>
struct WarpNetwork {
  static_assert(Warp::exist, "The warp-wide form needs a GPU of sm_75 or later.");
  using Own = WarpLayer<Warp, Layer>;
  static constexpr int n_inputs = Layer::n_inputs, n_outputs = Layer::n_outputs;
  static constexpr int outputs_at_once = unrolling<n_outputs, n_outputs, 128>;

  template <class Param>
  static TINYENC_FN void forward(const Param* params, const float* features, float* y) {
    forward_from(params, {nullptr, Rows<n_inputs>(features).at}, y);
  }

  template <class Param, class Loss>
  static TINYENC_FN void forward_backward(const Param* params, const float* features, Loss& loss,
                                          float* dfeatures, float* dparams) {
    float unscale = 1;
    forward_backward_from(params, {nullptr, Rows<n_inputs>(features).at}, loss, unscale, dfeatures,
                          dparams, [](int, const Block&) TINYENC_LAMBDA {});
  }

  template <class Param>
  static TINYENC_FN void forward_from(const Param* params, Inputs inputs, float* y) {
    if constexpr (sizeof...(Later) > 0) {
      Fragment output[Own::out_blocks], slopes[Own::out_blocks];
      apply_hidden(params, inputs, output, slopes);
      WarpNetwork<Warp, Later...>::forward_from(params, {output, inputs.features}, y);
    } else {
      float output[n_outputs], slopes[n_outputs];
      apply_last(params, inputs, output, slopes);
      copy<n_outputs>(output, y);
    }
  }

  /// Calls finish(k, sums) for each block of the previous layer's gradient, and adds to
  /// `dfeatures`. All gradients inside the network are scaled into float16's range, and `unscale`
  /// is set to the factor that undoes it.
  template <class Param, class Loss, class Finish>
  static TINYENC_FN void forward_backward_from(const Param* params, Inputs inputs, Loss& loss,
                                               float& unscale, float* dfeatures, float* dparams,
                                               Finish finish) {
    Rows<n_outputs> dz;
    if constexpr (sizeof...(Later) > 0) {
      Fragment output[Own::out_blocks], slopes[Own::out_blocks];
      apply_hidden(params, inputs, output, slopes);
      const auto through_activation = [&](int n, const Block& sums) TINYENC_LAMBDA {
        dz.at[n] = Own::rounded([&](int point, int i) TINYENC_LAMBDA {
          return Layer::pull_back(sums.at[point][i],
                                  Own::widened(Layer::is_curved ? slopes[n] : output[n], point, i));
        });
      };
      WarpNetwork<Warp, Later...>::forward_backward_from(
          params, {output, inputs.features}, loss, unscale, dfeatures, dparams, through_activation);
    } else {
      float output[n_outputs], slopes[n_outputs], gradient[n_outputs] = {};
      apply_last(params, inputs, output, slopes);
      loss(static_cast<const float*>(output), +gradient);
      TINYENC_UNROLL_BY(outputs_at_once)
      for (int i = 0; i < n_outputs; ++i) gradient[i] *= slopes[i];
      unscale = scale_to_fit(gradient);
      dz = Rows<n_outputs>(gradient);
    }
    if (dparams) Own::add_gradient(dz.at, inputs, unscale, dparams);
    Own::pull_back(params, dz.at, [&](int k, const Block& sums) TINYENC_LAMBDA {
      if (!Layer::is_feature(k, Own::previous_blocks)) return finish(k, sums);
      float own[block_width], *to = dfeatures + (k - Own::previous_blocks) * block_width;
      Own::to_lanes(sums, own, 0, block_width);
      TINYENC_UNROLL
      for (int i = 0; i < block_width; ++i) to[i] = math::fma(own[i], unscale, to[i]);
    });
  }

 private:
  /// The warp's points at one end of this layer.
  template <int width>
  struct Rows {
    Fragment at[blocks_in<width>];

    TINYENC_FN Rows() {}
    TINYENC_FN explicit Rows(const float* own) {
      TINYENC_UNROLL_BY((unrolling<blocks_in<width>, width, 256>))
      for (int k = 0; k < blocks_in<width>; ++k)
        at[k] = Own::from_lanes(own, k * block_width, width);
    }
  };

  template <class Param>
  static TINYENC_FN void apply_hidden(const Param* params, Inputs inputs, Fragment* output,
                                      Fragment* slopes) {
    Own::multiply(params, inputs, [&](int n, const Block& z) TINYENC_LAMBDA {
      math::Activated<float> activated[4][4];
      TINYENC_UNROLL
      for (int i = 0; i < 16; ++i) activated[i / 4][i % 4] = Layer::activate(z.at[i / 4][i % 4]);
      output[n] = Own::rounded([&](int p, int i) TINYENC_LAMBDA { return activated[p][i].value; });
      if (!Layer::is_curved) return;
      slopes[n] = Own::rounded([&](int p, int i) TINYENC_LAMBDA { return activated[p][i].slope; });
    });
  }

  /// Gives each lane its own point.
  template <class Param>
  static TINYENC_FN void apply_last(const Param* params, Inputs inputs, float* output,
                                    float* slopes) {
    Own::multiply(params, inputs, [&](int n, const Block& z) TINYENC_LAMBDA {
      Own::to_lanes(z, output, n * block_width, n_outputs);
    });
    TINYENC_UNROLL_BY(outputs_at_once)
    for (int i = 0; i < n_outputs; ++i) {
      const auto activated = Layer::activate(output[i]);
      output[i] = activated.value;
      slopes[i] = activated.slope;
    }
  }

  /// Multiplies by the power of two that brings the warp's largest finite gradient to between 16
  /// and 32, and returns its reciprocal. That leaves float16 room for a gradient to grow and to
  /// shrink.
  static TINYENC_FN float scale_to_fit(float* gradient) {
    constexpr u32 not_finite = 255, target = 127 + 4;
    u32 largest = 8;  // exponents as float32 stores them
    TINYENC_UNROLL_BY(outputs_at_once)
    for (int i = 0; i < n_outputs; ++i) {
      const u32 exponent = math::bit_cast<u32>(gradient[i]) >> 23 & 255;
      if (exponent != not_finite && exponent > largest) largest = exponent;
    }
    TINYENC_UNROLL
    for (int mask = 1; mask < 32; mask *= 2) {
      const u32 other = Warp::exchange(largest, mask);
      if (other > largest) largest = other;
    }
    const int shift = int(target) - int(largest);
    TINYENC_UNROLL_BY(outputs_at_once)
    for (int i = 0; i < n_outputs; ++i) gradient[i] *= math::power_of_two(shift);
    return math::power_of_two(-shift);
  }
};

}  // namespace tinyenc::exported
