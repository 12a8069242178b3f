// The sum or the product of a Composite's parts.
#pragma once

#include "cuda/kernels/common.cuh"

namespace tinyenc::cuda {

template <class C>
TINYENC_FN void reduce(const ReduceArguments& arguments) {
  using Real = typename Types<C>::Real;
  using Output = typename Types<C>::Output;
  const i64 size = arguments.n_points * arguments.n_features;
  for (i64 i = i64(blockIdx.x) * C::block_size + threadIdx.x; i < size;
       i += i64(gridDim.x) * C::block_size) {
    const auto part = [&](int index) {
      const auto read = [&](const void* all) {
        return static_cast<const Real*>(all)[index * size + i];
      };
      return Types<C>::Along::make(read(arguments.values),
                                   C::directed ? read(arguments.tangents) : 0);
    };
    Real result = math::highest_order(math::reduce<typename Types<C>::Number>(
        arguments.is_product, arguments.n_parts, arguments.skipped, part));
    const i64 point = i / arguments.n_features, column = i % arguments.n_features;
    if (arguments.factor.data)
      result *= Real(*element<TypeOf<C::factor_type>>(arguments.factor, point, column));
    *element<Output>(arguments.y, point, column) = Output(result);
  }
}

}  // namespace tinyenc::cuda
