// One layer of any size and type at a time, as a tiled matrix product whose ending does the rest.
#pragma once

#include "cuda/kernels/product.cuh"

namespace tinyenc::cuda {

template <class C>
using ActivationOf = typename C::template Activations<0>;

template <class C>
TINYENC_FN void layer_forward(const ProductArguments& arguments) {
  const Product<C, false> product(arguments, 0, arguments.n_terms);
  product.for_each_block([&](const Place& place, const auto& sums) {
    const auto activated =
        each([](auto z) { return ActivationOf<C>::at(z); }, product.with_bias(place, sums));
    const auto output = each([](auto x) { return x.value; }, activated);
    if constexpr (C::y_type >= 0) {
      product.write_output(place, arguments.n_columns, output);
    } else {
      product.write(arguments.kept, place, output);
      if (C::keeps_slopes)
        product.write(arguments.slopes, place, each([](auto x) { return x.slope; }, activated));
    }
  });
}

/// The gradient before the last activation. A call that does not need its input has no terms.
template <class C>
TINYENC_FN void last_layer_gradient(const ProductArguments& arguments) {
  const Product<C, false> product(arguments, 0, arguments.n_terms);
  product.for_each_block([&](const Place& place, const auto& sums) {
    const auto dy = product.read_upstream(place, arguments.n_columns);
    product.write(arguments.output_gradient, place,
                  product.template output_gradient<ActivationOf<C>>(
                      place, arguments.n_columns, product.with_bias(place, sums), dy));
  });
}

/// The activation is that of the layer before.
template <class C>
TINYENC_FN void layer_backward(const ProductArguments& arguments) {
  constexpr bool is_curved = ActivationOf<C>::is_curved;
  const Matrix* kept = is_curved ? arguments.slopes : arguments.kept;
  Product<C, false>::prefetch_tile(arguments, kept[0]);
  const Product<C, false> product(arguments, 0, arguments.n_terms);
  product.for_each_block([&](const Place& place) { return product.read(kept, place, is_curved); },
                         [&](const Place& place, const auto& sums, const auto& at) {
                           product.write(arguments.input_gradient, place,
                                         product.template pull_back<ActivationOf<C>>(sums, at));
                         });
}

template <class C>
TINYENC_FN void features_backward(const ProductArguments& arguments) {
  const Product<C, false> product(arguments, 0, arguments.n_terms);
  product.for_each_block([&](const Place& place, const auto& sums) {
    product.template write_dfeatures<C::adds_dfeatures>(place, arguments.n_columns, sums);
  });
}

/// For a grid of (tiles, shares of the points).
template <class C>
TINYENC_FN void matrix_gradient(const ProductArguments& arguments) {
  using Real = typename NetworkEnds<C>::Real;
  const i64 begin = blockIdx.y * arguments.n_terms;
  const Product<C, true> product(arguments, begin,
                                 min(begin + arguments.n_terms, arguments.n_points));
  const i64 part = blockIdx.y * arguments.gradient.part_stride;
  if (product.sums_bias)
    product.add_bias_gradient(static_cast<Real*>(arguments.gradient.biases) + part);
  Real* matrix = static_cast<Real*>(arguments.gradient.matrices) + part;
  product.for_each_block([&](const Place& place, const auto& sums) {
    const int n_columns = C::joins_features ? arguments.n_inputs : arguments.n_columns;
    const int n_from_previous = C::joins_features ? arguments.n_from_previous : 0;
    product.add_gradient(matrix, arguments.n_rows, n_columns, place.first_point,
                         weights_of_inputs(place.first_feature, n_from_previous, n_columns),
                         part_of(sums, C::directed));
  });
}

}  // namespace tinyenc::cuda
