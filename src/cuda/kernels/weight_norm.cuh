// Weight normalisation, in float64. Each warp takes a row, in a grid of (rows, layers).
#pragma once

#include "cuda/kernels/common.cuh"

namespace tinyenc::cuda {

struct OneWarp {
  int n_columns;

  template <class Visit>
  TINYENC_FN void for_each(Visit visit) const {
    for (int i = lane_index(); i < n_columns; i += warp_size) visit(i);
  }

  template <class Term>
  TINYENC_FN auto sum(Term term) const {
    decltype(term(0)) total(0.0);
    for_each([&](int i) { total = total + term(i); });
    TINYENC_UNROLL
    for (int step = 1; step < warp_size; step *= 2) total = total + exchanged(total, step);
    return total;
  }

 private:
  static TINYENC_FN double exchanged(double x, int mask) {
    return __shfl_xor_sync(whole_warp, x, mask);
  }
  static TINYENC_FN math::Dual<double> exchanged(math::Dual<double> x, int mask) {
    return {exchanged(x.value, mask), exchanged(x.tangent, mask)};
  }
};

template <class C>
TINYENC_FN void weight_norm(const WeightNormArguments& arguments) {
  using Stored = TypeOf<C::params_type>;
  using Real = TypeOf<C::real_type>;
  using Along = math::Along<double, C::directed != 0>;
  using Number = typename Along::Number;
  const auto param = [&](u32 i) {
    return Along::make(static_cast<const Stored*>(arguments.params[0])[i],
                       static_cast<const Stored*>(arguments.params[C::directed])[i]);
  };
  Real* const values = static_cast<Real*>(arguments.weights[0]);
  Real* const tangents = static_cast<Real*>(arguments.weights[C::directed]);

  const WeightNormArguments::Offsets& layer = arguments.layers[blockIdx.y];
  const u32 row = blockIdx.x * (C::block_size / warp_size) + warp_index();
  if (row >= layer.n_rows) return;
  const OneWarp team{int(layer.n_columns)};
  const u32 first = layer.matrix + row * layer.n_columns, bias = layer.bias + row;
  const auto v = [&](int i) { return param(first + i); };
  const Number gain = param(layer.gain + row);

  if constexpr (C::is_backward) {
    const auto gradient_of = [&](u32 i) { return Along::make(values[i], tangents[i]); };
    const auto add = [&](u32 i, Number term) {
      static_cast<Real*>(arguments.gradient)[i] += Real(math::highest_order(term));
    };
    const Number dgain = math::pull_back_row(
        team, v, gain, [&](int i) { return gradient_of(first + i); },
        [&](int i, Number term) { add(first + i, term); });
    if (lane_index() == 0) add(layer.gain + row, dgain);
    if (lane_index() == 0 && C::has_biases) add(bias, gradient_of(bias));
  } else {
    const auto write = [&](u32 i, Number weight) {
      values[i] = Real(math::primal(weight));
      if (C::directed) tangents[i] = Real(math::highest_order(weight));
    };
    math::normalise_row(team, v, gain, [&](int i, Number weight) { write(first + i, weight); });
    if (lane_index() == 0 && C::has_biases) write(bias, param(bias));
  }
}

}  // namespace tinyenc::cuda
