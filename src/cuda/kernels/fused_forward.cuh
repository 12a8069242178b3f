// A run of layers forward, with or without tangents, in one kernel.
#pragma once

#include "cuda/kernels/fused_layers.cuh"

namespace tinyenc::cuda {

template <class C>
struct FusedForward : FusedLayers<C> {
  using Layers = FusedLayers<C>;
  using Layers::fused;
  using Layers::Layers;
  using typename Layers::Number;
  template <int width>
  using Rows = typename Layers::template Rows<width>;

  template <class FillTable>
  TINYENC_FN void run(FillTable fill_table) {
    this->for_each_tile([&] {
      auto input = this->first_input(fill_table);
      input.for_each([&](int, int m, int n, const auto& piece) {
        if (C::keeps_features) Layers::Types::write(this->place(m, n), fused.features[0], piece);
      });
      run_from<0>(input);
    });
  }

 private:
  template <int l>
  TINYENC_FN void run_from(Rows<Layers::template in_width<l>>& input) const {
    constexpr FusedLayer layer = C::layers[l];
    if constexpr (C::ends_network && l + 1 == C::n_layers) {
      constexpr int n_outputs = layer.n_outputs;
      this->template multiply<l, false>(input, [&](int m, int n, const Block<Number>& z) {
        const auto activate = [](Number x) {
          return Layers::template ActivationOf<l>::at(x).value;
        };
        this->write_output(this->place(m, n), n_outputs, each(activate, z));
      });
    } else {
      Rows<Layers::template out_width<l>> slopes, output = this->template apply<l>(input, slopes);
      if constexpr (layer.kept_column >= 0) this->write_rows(fused.kept, output, layer.kept_column);
      if constexpr (layer.slopes_column >= 0)
        this->write_rows(fused.kept, slopes, layer.slopes_column);
      if constexpr (l + 1 < C::n_layers) {
        auto next = this->template input_of<l + 1>(output);
        run_from<l + 1>(next);
      }
    }
  }
};

template <class C>
TINYENC_FN void fused_forward(const FusedArguments& arguments) {
  FusedForward<C>(arguments).run([](const auto&) {});
}

template <class C>
struct FusedTableArguments {
  FusedArguments fused;
  LevelGroupArguments<C> table;
};

template <class C>
TINYENC_FN void fused_forward_from_table(const FusedTableArguments<C>& arguments) {
  static_assert(sizeof arguments <= max_argument_bytes);
  FusedForward<C>(arguments.fused).run([&](const auto& features) {
    features.fill(arguments.table);
  });
}

}  // namespace tinyenc::cuda
