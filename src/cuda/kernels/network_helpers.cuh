// The small passes before and after a network's products.
#pragma once

#include "cuda/kernels/network.cuh"

namespace tinyenc::cuda {

template <class C, class Visit>
TINYENC_FN void for_each_four(i64 n_rows, int n_columns, Visit visit) {
  const int fours_per_row = (n_columns + 3) / 4;
  const bool is_small = n_rows * fours_per_row < 1ll << 32;  // 64-bit divisions are slow.
  TINYENC_UNROLL_BY(4)
  for (i64 i = i64(blockIdx.x) * C::block_size + threadIdx.x; i < n_rows * fours_per_row;
       i += i64(gridDim.x) * C::block_size) {
    const i64 row = is_small ? u32(i) / u32(fours_per_row) : i / fours_per_row;
    visit(row, int(i - row * fours_per_row) * 4);
  }
}

/// Copies to one of our own arrays, whose rows it pads with zeros.
template <class C>
TINYENC_FN void convert(const ConvertArguments& arguments) {
  using To = TypeOf<C::to_type>;
  using Real = TypeOf<sizeof(To) == 8 ? 3 : 2>;
  const Real scale = tangent_scale(arguments.largest_tangent);
  for_each_four<C>(arguments.n_rows, padded(arguments.n_columns), [&](i64 row, int column) {
    Real values[4];
    read_four<TypeOf<C::from_type>>(arguments.from, row, column, arguments.n_columns, values);
    TINYENC_UNROLL
    for (Real& value : values) value *= scale;
    write_four<To>({arguments.to, true}, row, column, column + 4, values);
  });
}

/// Raises `largest_tangent` to the bits of the largest finite magnitude, which order as it does.
template <class C>
TINYENC_FN void find_largest(const ConvertArguments& arguments) {
  float largest = 0;
  for_each_four<C>(arguments.n_rows, arguments.n_columns, [&](i64 row, int column) {
    float values[4];
    read_four<TypeOf<C::from_type>>(arguments.from, row, column, arguments.n_columns, values);
    TINYENC_UNROLL
    for (const float value : values)
      largest = isfinite(value) ? fmaxf(largest, fabsf(value)) : largest;
  });
  TINYENC_UNROLL
  for (int step = 1; step < warp_size; step *= 2)
    largest = fmaxf(largest, __shfl_xor_sync(whole_warp, largest, step));
  // Only the exponent counts, so nearly every warp finds that it has nothing to add.
  const u32 bits = __float_as_uint(largest) >> 23 << 23;
  if (lane_index() == 0 && bits > __ldcg(arguments.largest_tangent))
    atomicMax(arguments.largest_tangent, bits);
}

template <class C>
TINYENC_FN void store_values(const StoreArguments& arguments) {
  using Real = TypeOf<C::to_type>;
  const int i = threadIdx.x;
  if (i < arguments.count) static_cast<Real*>(arguments.to)[i] = Real(arguments.values[i]);
}

/// Adds the rows of `from` to the one row of `to`, in their order.
template <class C>
TINYENC_FN void add_parts(const ConvertArguments& arguments) {
  using Real = TypeOf<C::to_type>;
  for (i64 i = i64(blockIdx.x) * C::block_size + threadIdx.x; i < arguments.n_columns;
       i += i64(gridDim.x) * C::block_size) {
    Real sum = 0;
    TINYENC_UNROLL_BY(8)
    for (int part = 0; part < arguments.n_rows; ++part)
      sum += *element<Real>(arguments.from, part, i);
    *element<Real>(arguments.to, 0, i) += sum;
  }
}

}  // namespace tinyenc::cuda
