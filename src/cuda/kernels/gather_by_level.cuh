// The gather for levels too large to share L2. Written straight to its columns, one level would
// fill a part of each of y's sectors, and each part costs a trip to memory. So a tile's part of y
// first holds the values in order of level, and a second kernel puts them in order of point.
#pragma once

#include "cuda/kernels/gather.cuh"

namespace tinyenc::cuda {

/// Divides the index of a slot by a tile's count of points or of levels, in two instructions.
struct SmallDivisor {
  u32 value, reciprocal = (1 << 20) / value + 1;

  TINYENC_FN u32 quotient(u32 index) const { return index * reciprocal >> 20; }
  TINYENC_FN u32 remainder(u32 index) const { return index - quotient(index) * value; }
};

/// This block's part of y, as a sequence of slots that each hold one point's values of one level.
template <class C>
struct OutputTile {
  using Thread = TableThread<C>;
  using Output = typename Thread::Output;
  using Slot = Pack<Output, C::n_features>;
  static_assert(C::feature_lanes == 1);

  const LevelGroupArguments<C>& arguments;
  const i64 first_point = i64(blockIdx.x) * Thread::tile_size;
  const SmallDivisor levels{u32(arguments.n_levels)};
  const u32 n_points = min(arguments.n_points - first_point, i64(Thread::tile_size));

  TINYENC_FN Output* slot(u32 index) const {
    const int level = arguments.first_level + levels.remainder(index);
    return element<Output>(arguments.y, first_point + levels.quotient(index),
                           level * C::n_features);
  }

  TINYENC_FN Output* slot_by_level(u32 point, u32 level) const {
    return slot(level * n_points + point);
  }
};

template <class C>
TINYENC_FN void gather_level(const TableThread<C>& thread, int level) {
  using Thread = TableThread<C>;
  const auto sums = blend_level(thread, level);
  typename OutputTile<C>::Slot values;
  TINYENC_UNROLL
  for (int f = 0; f < C::n_features; ++f) {
    auto sum = sums.at[f];
    if (Thread::corner_lanes == 2) sum += __shfl_xor_sync(whole_warp, sum, 1);
    values.at[f] = typename Thread::Output(sum);
  }
  if (thread.has_point && threadIdx.x % Thread::lanes == 0) {
    values.store(OutputTile<C>{thread.arguments}.slot_by_level(threadIdx.x / Thread::lanes, level));
  }
}

/// For a grid of (tiles, levels other than the riders). A small level keeps a multiprocessor busy
/// while a large one waits for memory, so each of the last levels takes one of the first along.
template <class C>
TINYENC_FN void gather_by_level(const LevelGroupArguments<C>& arguments) {
  const TableThread<C> thread(arguments);
  const int level = arguments.n_riders + blockIdx.y, rider = arguments.n_levels - 1 - level;
  gather_level(thread, level);
  if (rider < arguments.n_riders) gather_level(thread, rider);
}

template <class C>
TINYENC_FN void order_by_point(const LevelGroupArguments<C>& arguments) {
  using Raw = typename OutputTile<C>::Slot::Raw;
  constexpr int slots_per_thread = max_levels_per_launch / TableThread<C>::lanes;
  const OutputTile<C> tile{arguments};
  const auto for_each_slot = [&](auto visit) {
    TINYENC_UNROLL
    for (int i = 0; i < slots_per_thread; ++i) {
      const u32 index = i * C::block_size + threadIdx.x;
      if (index < tile.n_points * tile.levels.value) visit(i, index);
    }
  };

  Raw values[slots_per_thread];
  for_each_slot([&](int i, u32 index) { values[i] = *reinterpret_cast<Raw*>(tile.slot(index)); });
  // One more column keeps the points of a level in different banks.
  __shared__ Raw by_point[TableThread<C>::tile_size][max_levels_per_launch + 1];
  const SmallDivisor points{tile.n_points};
  for_each_slot([&](int i, u32 index) {
    by_point[points.remainder(index)][points.quotient(index)] = values[i];
  });
  __syncthreads();
  for_each_slot([&](int, u32 index) {
    *reinterpret_cast<Raw*>(tile.slot(index)) =
        by_point[tile.levels.quotient(index)][tile.levels.remainder(index)];
  });
}

}  // namespace tinyenc::cuda
