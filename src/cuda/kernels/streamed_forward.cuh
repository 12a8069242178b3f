// All the layers of a wide network forward, in one kernel.
#pragma once

#include "cuda/kernels/feature_tile.cuh"
#include "cuda/kernels/streamed_layers.cuh"

namespace tinyenc::cuda {

/// In float32 a lane holds the sums, and activates them while the next product runs. In 16 bits
/// that would round them too early, so it holds the activations.
template <class C>
struct StreamedForward : StreamedLayers<C> {
  using Layers = StreamedLayers<C>;
  using Layers::Layers;
  using Layers::streamed;
  using typename Layers::Hidden;
  using typename Layers::InMemory;
  using typename Layers::Number;
  using typename Layers::Signs;
  using typename Layers::T;
  using typename Layers::Values;

  TINYENC_FN void run() {
    const int last = streamed.n_layers - 1, n_features = streamed.layers[0].n_from_encoding;
    int last_reader = last;
    while (streamed.layers[last_reader].n_from_encoding == 0) --last_reader;
    if (!C::encodes) this->request_input(streamed.features, n_features, 0);
    if (C::encodes) this->hold(C::n_held_steps - 1, {});  // The features may fill only half of it.
    const auto end_layer = [&](int l) {
      if (!C::encodes && l == last_reader) this->request_input(streamed.features, n_features, 1);
      if (C::keeps && Layers::has_signs && l > 0) write_signs(l - 1);
    };
    this->for_each_tile([&] {
      if constexpr (C::encodes) encode();
      TINYENC_UNROLL_BY(1)
      for (int l = 0; l < last; ++l) {
        this->multiply_hidden(n_steps_of(l), inputs_of(l), [&](int step, const Block<float>* sums) {
          if constexpr (sizeof(T) == 4) return math::bit_cast<Values>(*sums);
          return activate(step, sums, slopes_of(l));
        });
        end_layer(l);
      }
      this->multiply_end(
          n_steps_of(last), inputs_of(last), [&](const Place& place, const Block<Number>& sums) {
            const auto output = [](Number z) { return C::template Activations<1>::at(z).value; };
            this->write_output(place, streamed.layers[last].n_outputs, each(output, sums));
          });
      end_layer(last);
    });
  }

 private:
  /// The steps that a warp's lanes hold of the features, as a tile with a row for each point.
  struct HeldFeatures {
    TINYENC_FN T* at(u32 row, u32 column) const {
      constexpr int per_lane = Values::n_terms / 4;
      const int lane = ((row & 1) << 2 | (row & 6) >> 1) * 4 + column / per_lane % 4;
      uint4* word = Layers::own_word(Layers::hidden_steps + column / Values::n_terms, row / 8);
      return reinterpret_cast<T*>(word - lane_index() + lane) + column % per_lane;
    }
  };

  TINYENC_FN void encode() const {
    const int first = this->first_point(), next = this->first_point(1) + lane_index() / 2;
    if (next < int(streamed.n_points)) prefetch(element<float>(streamed.x, next, 0));
    __syncwarp();
    if (first < int(streamed.n_points)) {
      FeatureTile<C, block_side, HeldFeatures>{{}, first, streamed.n_points}.fill(
          streamed.x, typename C::Leaves{});
    }
    __syncwarp();
  }

  TINYENC_FN int n_steps_of(int l) const {
    const StreamedLayer& layer = streamed.layers[l];
    return Values::count_in(layer.n_from_previous) + Values::count_in(layer.n_from_encoding);
  }

  TINYENC_FN InMemory slopes_of(int l) const {
    const StreamedLayer& layer = streamed.layers[l];
    return this->steps_of(streamed.kept, layer.slopes_column, layer.n_outputs);
  }

  /// The source of layer l's product, which also keeps the previous layer's outputs.
  TINYENC_FN auto inputs_of(int l) const {
    static_assert(sizeof(T) == 2 || C::n_passes == 1);
    const StreamedLayer& previous = streamed.layers[max(l - 1, 0)];
    const int n_from_previous = Values::count_in(streamed.layers[l].n_from_previous);
    const auto kept = this->steps_of(streamed.kept, previous.output_column, previous.n_outputs);
    const auto slopes = slopes_of(max(l - 1, 0));
    return [=](int step, int pass = 0) {
      const bool is_feature = step >= n_from_previous;
      Values values =
          Layers::held(is_feature ? step - n_from_previous + Layers::hidden_steps : step);
      if (is_feature || pass > 0) return values;
      if constexpr (sizeof(T) == 4) {
        const Block<float> sums = values.get(0);
        values = activate(step, &sums, slopes);
      }
      if constexpr (C::keeps) kept.write(step, values);
      if constexpr (C::keeps && Layers::has_signs) hold_signs(step, values);
      return values;
    };
  }

  static TINYENC_FN Values activate(int step, const Block<float>* sums,
                                    const InMemory& kept_slopes) {
    Values outputs, slopes;
    TINYENC_UNROLL
    for (int n = 0; n < Values::n_blocks; ++n) {
      if constexpr (sizeof(T) == 2 && Hidden::kind == Activation::ReLU && !C::directed) {
        outputs.set(n, rounded<T, true>(sums[n]));
      } else {
        const auto activated =
            each([](Number z) { return Hidden::at(z); }, Layers::numbers_of(sums[n]));
        outputs.set(n, Layers::rows_of(each([](auto x) { return x.value; }, activated)));
        slopes.set(n, Layers::rows_of(each([](auto x) { return x.slope; }, activated)));
      }
    }
    if constexpr (C::keeps && Hidden::is_curved) kept_slopes.write(step, slopes);
    return outputs;
  }

  /// A bit is set unless the value is at most 0.
  static TINYENC_FN void hold_signs(int step, const Values& outputs) {
    TINYENC_UNROLL
    for (int half = 0; half < Layers::lane_points; ++half) {
      u32 bits = 0;
      TINYENC_UNROLL
      for (int i = 0; i < 4; ++i) {
        const u32 word = outputs.at[half][i];
        u32 mask = __uint_as_float(word) <= 0 ? 0 : 0xffff;
        if constexpr (is_half<T>) {
          asm("set.gtu.u32.f16x2 %0, %1, %2;" : "=r"(mask) : "r"(word), "r"(0));
        } else if constexpr (sizeof(T) == 2) {
          asm("set.gtu.u32.bf16x2 %0, %1, %2;" : "=r"(mask) : "r"(word), "r"(0));
        }
        bits |= mask & 0x100001 << i;
      }
      Layers::held_signs(0, half).at[step] = bits | bits >> 16;
    }
  }

  TINYENC_FN void write_signs(int l) const {
    this->for_each_row_of_signs(l, [](const Signs& held, Signs& kept) { kept = held; });
  }
};

template <class C>
TINYENC_FN void streamed_forward(const StreamedArguments& arguments) {
  StreamedForward<C>(arguments).run();
}

}  // namespace tinyenc::cuda
