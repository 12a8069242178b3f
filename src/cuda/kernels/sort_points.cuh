// A counting sort of a batch into small cells along Morton's curve, as four kernels in this order.
// The lanes of a warp then share the rows of a table's coarse levels.
#pragma once

#include "cuda/kernels/counting.cuh"
#include "cuda/kernels/table.cuh"

namespace tinyenc::cuda {

template <class C>
TINYENC_FN SortedPoint read_point(const SortArguments& arguments, u32 index) {
  const LeafInputs<LeafOf<C>, float> inputs(
      [&](int column) { return __ldg(element<float>(arguments.x, index, column)); });
  SortedPoint point{{}, index};
  TINYENC_UNROLL
  for (int k = 0; k < C::n_inputs; ++k) point.x[k] = inputs.at[k];
  return point;
}

/// Puts `n_inputs - 1` zeros between each two of ten bits.
template <int n_inputs>
TINYENC_FN u32 spread_bits(u32 bits) {
  static_assert(n_inputs == 2 || n_inputs == 3);
  constexpr bool is_flat = n_inputs == 2;
  bits = (bits | bits << 8 * (n_inputs - 1)) & (is_flat ? 0x00ff00ff : 0x030000ff);
  bits = (bits | bits << 4 * (n_inputs - 1)) & (is_flat ? 0x0f0f0f0f : 0x0300f00f);
  bits = (bits | bits << 2 * (n_inputs - 1)) & (is_flat ? 0x33333333 : 0x030c30c3);
  return (bits | bits << (n_inputs - 1)) & (is_flat ? 0x55555555 : 0x09249249);
}

/// The cells repeat outside the unit cube.
template <class C>
TINYENC_FN u32 cell_of(const SortArguments& arguments, const SortedPoint& point) {
  u32 code = 0;
  TINYENC_UNROLL
  for (int k = 0; k < C::n_inputs; ++k)
    code |= spread_bits<C::n_inputs>(__float2int_rd(point.x[k] * 1024) & 1023) << k;
  return code >> (10 * C::n_inputs - arguments.cell_bits);
}

TINYENC_FN u32 thread_index() { return blockIdx.x * SortArguments::block_size + threadIdx.x; }

/// Clears the counts, and judges from a sample whether consecutive points lie far apart.
template <class C>
TINYENC_FN void begin_sort(const SortArguments& arguments) {
  reinterpret_cast<uint4*>(arguments.cells)[thread_index()] = {};
  if (blockIdx.x > 0) return;
  // An odd stride meets every place along the rays of a batch.
  const u32 index = threadIdx.x * ((arguments.n_points / C::block_size - 1) | 1);
  const SortedPoint point = read_point<C>(arguments, index);
  const SortedPoint next = read_point<C>(arguments, index + 1);
  bool is_far = false;
  TINYENC_UNROLL
  for (int k = 0; k < C::n_inputs; ++k)
    is_far |= fabsf(next.x[k] - point.x[k]) > arguments.far_step;
  const bool are_scattered = __syncthreads_count(is_far) > C::block_size / 2;
  if (threadIdx.x == 0) {
    arguments.sorted->are_in_use = are_scattered;
    arguments.sorted->n_placed = 0;
    if (arguments.found)
      *arguments.found = are_scattered ? arguments.if_scattered : arguments.if_coherent;
  }
}

template <class C>
TINYENC_FN void count_points(const SortArguments& arguments) {
  if (!arguments.sorted->are_in_use) return;
  TINYENC_UNROLL_BY(1)
  for (u32 index = thread_index(); index - lane_index() < arguments.n_points;
       index += gridDim.x * C::block_size) {
    const bool has_point = index < arguments.n_points;
    const SortedPoint point = read_point<C>(arguments, has_point ? index : 0);
    const u32 rank = Ticket(arguments.cells, cell_of<C>(arguments, point), has_point).place();
    if (has_point) arguments.ranks[index] = rank;
  }
}

/// A block's cells stay in order. The blocks take their places as they come, which needs no second
/// pass and parts few neighbours.
template <class C>
TINYENC_FN void place_cells(const SortArguments& arguments) {
  if (!arguments.sorted->are_in_use) return;
  __shared__ u32 start_of_block;
  uint4& cells = reinterpret_cast<uint4*>(arguments.cells)[thread_index()];
  const auto [a, b, c, d] = cells;
  const RunningCount count = count_over_block<C::block_size>(a + b + c + d);
  if (threadIdx.x == 0) start_of_block = atomicAdd(&arguments.sorted->n_placed, count.total);
  __syncthreads();
  const u32 start = start_of_block + count.before;
  cells = {start, start + a, start + a + b, start + a + b + c};
}

template <class C>
TINYENC_FN void place_points(const SortArguments& arguments) {
  if (!arguments.sorted->are_in_use) return;
  SortedPoint* all = reinterpret_cast<SortedPoint*>(arguments.sorted + 1);
  TINYENC_UNROLL_BY(1)
  for (u32 index = thread_index(); index < arguments.n_points; index += gridDim.x * C::block_size) {
    const SortedPoint point = read_point<C>(arguments, index);
    const u32 place = arguments.cells[cell_of<C>(arguments, point)] + arguments.ranks[index];
    Pack<SortedPoint, 1>{point}.store(all + place);
  }
}

}  // namespace tinyenc::cuda
