// The loops that add to a table's gradient. They differ only in where a term goes.
#pragma once

#include "cuda/kernels/table.cuh"

namespace tinyenc::cuda {

template <class Values>
TINYENC_FN bool is_all_zero(const Values& values) {
  bool is_zero = true;
  TINYENC_UNROLL
  for (const auto value : values.at) is_zero &= value == 0;
  return is_zero;
}

/// Where consecutive points have the same row, as along a ray, sums their values into the first.
/// Returns whether this lane is left with something to add.
template <int lanes, class Values>
TINYENC_FN bool merge_runs(bool active, u32 row, Values& values) {
  if constexpr (lanes == warp_size) return active;
  const u32 previous = __shfl_up_sync(whole_warp, active ? row : ~0u, lanes);
  const bool follows = active && lane_index() >= lanes && previous == row;
  // Bit i is set while the run of lane i goes on for `step` lanes more.
  u32 goes_on = __ballot_sync(whole_warp, follows) >> lanes % warp_size;
  TINYENC_UNROLL_BY(1)
  for (int step = lanes; goes_on != 0; goes_on &= goes_on >> step, step *= 2) {
    TINYENC_UNROLL
    for (auto& value : values.at) {
      const auto later = __shfl_down_sync(whole_warp, value, step);
      if (goes_on >> lane_index() & 1) value += later;
    }
  }
  return active && !follows;
}

/// The same for all the lanes that have one row, wherever they are in the warp. This costs more.
template <int lanes, class Values>
TINYENC_FN bool merge_matches(bool active, u32 row, Values& values) {
  const u32 own_key = active ? row * lanes + lane_index() % lanes : ~0u - lane_index();
  const u32 peers = __match_any_sync(whole_warp, own_key);
  const u32 rank = __popc(peers & ((1u << lane_index()) - 1));
  // In each round a lane adds the sum of the next peer, and every other peer then drops out.
  u32 later_peers = peers & ~1u << lane_index();
  TINYENC_UNROLL_BY(1)
  for (u32 bit = 1; __any_sync(whole_warp, later_peers); bit *= 2) {
    TINYENC_UNROLL
    for (auto& value : values.at) {
      const auto later = __shfl_sync(whole_warp, value, __ffs(later_peers) - 1);
      if (later_peers) value += later;
    }
    later_peers &= __ballot_sync(whole_warp, !(rank & bit));
  }
  return active && rank == 0;
}

/// Calls add(row, values) for the terms of one level. The whole warp must call this together.
template <class C, class Add>
TINYENC_FN void for_each_term(const TableThread<C>& thread, int level, Add add) {
  using Thread = TableThread<C>;
  bool active = thread.has_point && thread.level_weight(level) > 0;
  if (C::lod && !__any_sync(whole_warp, active)) return;
  const auto dy = thread.upstream(level);
  auto dy_direction = dy;
  if constexpr (C::y_direction_type >= 0) {
    dy_direction =
        thread.template upstream<TypeOf<C::y_direction_type>>(level, thread.arguments.y_direction);
  }
  // The points that pad a batch to a fixed size have no gradient, nor have hidden samples.
  active &= !is_all_zero(dy) || !is_all_zero(dy_direction);
  if (!__any_sync(whole_warp, active)) return;
  const TableArguments& table = thread.arguments;
  const bool is_coarse = C::is_sorted && table.first_level + level < table.n_coarse_levels &&
                         __ldg(&table.sorted->are_in_use);
  thread.corners(level, [&](int, u32 row, typename Thread::Number weight) {
    auto term = dy;
    TINYENC_UNROLL
    for (int f = 0; f < Thread::n_values; ++f) {
      term.at[f] *= math::highest_order(weight);
      if (C::y_direction_type >= 0) term.at[f] += dy_direction.at[f] * math::primal(weight);
    }
    const bool has_term = is_coarse ? merge_matches<Thread::lanes>(active, row, term)
                                    : merge_runs<Thread::lanes>(active, row, term);
    if (has_term) add(row, term.at);
  });
}

template <class C>
TINYENC_FN void scatter_level(const TableThread<C>& thread, int level) {
  using Real = typename TableThread<C>::Real;
  for_each_term(thread, level, [&](u32 row, const Real* term) {
    Real* to = static_cast<Real*>(thread.arguments.table) + thread.index_of(level, row);
    add_atomically<TableThread<C>::n_values, C::rows_are_aligned>(to, term);
  });
}

template <class C>
TINYENC_FN void scatter(const LevelGroupArguments<C>& arguments) {
  const TableThread<C> thread(arguments);
  thread.for_each_level_of_group([&](int level) { scatter_level(thread, level); });
}

/// Atomics on one sector of L2 take turns, so each block sums the small levels that many points
/// hit in shared memory first. It scatters the launch's other levels meanwhile, to keep L2 busy.
template <class C>
TINYENC_FN void scatter_crowded(const LevelGroupArguments<C>& arguments) {
  using Thread = TableThread<C>;
  using Real = typename Thread::Real;
  constexpr int V = Thread::n_values, F = C::n_features;
  extern __shared__ uint4 shared_memory[];
  Real* sums = reinterpret_cast<Real*>(shared_memory);
  const u32 offset = arguments.levels[0].offset, rows = arguments.crowded_rows;

  // Feature by feature, so that a warp's rows spread over all the banks.
  for (u32 i = threadIdx.x; i < rows * F; i += C::block_size) sums[i] = 0;
  __syncthreads();
  for (i64 tile = blockIdx.x; tile * Thread::tile_size < arguments.n_points; tile += gridDim.x) {
    const Thread thread(arguments, tile);
    TINYENC_UNROLL_BY(1)
    for (int i = 0; i < arguments.n_levels; ++i) {
      // Warps start at different levels, so that both memories are in use all the time.
      const int level = (i + threadIdx.x / warp_size) % u32(arguments.n_levels);
      const u32 first_row = (arguments.levels[level].offset - offset) / F;
      if (first_row >= rows) {
        scatter_level(thread, level);
        continue;
      }
      for_each_term(thread, level, [&](u32 row, const Real* term) {
        TINYENC_UNROLL
        for (int f = 0; f < V; ++f)
          atomicAdd(sums + (thread.first_feature + f) * rows + first_row + row, term[f]);
      });
    }
  }
  __syncthreads();

  for (u32 i = threadIdx.x * V; i < rows * F; i += C::block_size * V) {
    Real values[V];
    bool was_hit = false;
    TINYENC_UNROLL
    for (int f = 0; f < V; ++f) {
      values[f] = sums[(i % F + f) * rows + i / F];
      was_hit |= values[f] != 0;
    }
    if (was_hit)
      add_atomically<V, C::rows_are_aligned>(static_cast<Real*>(arguments.table) + offset + i,
                                             values);
  }
}

// Integer sums do not depend on their order. The deterministic scatter finds the largest term of
// each level, adds all terms as integers on the finest scale that cannot overflow, and converts.

/// Keeps the exponent of every non-zero double positive, so that 0 means no term.
inline constexpr int exponent_bias = 2048;

TINYENC_FN long long& exponent_of(const TableArguments& arguments, int level) {
  return arguments.integer_sums.scratch[arguments.first_level + level];
}

TINYENC_FN int fraction_bits(const TableArguments& arguments, int level) {
  return 62 - arguments.integer_sums.headroom -
         (int(exponent_of(arguments, level)) - exponent_bias);
}

TINYENC_FN long long* sum_of(const TableArguments& arguments, u64 index) {
  const IntegerSums& sums = arguments.integer_sums;
  return sums.scratch + arguments.total_levels + (index - sums.first_param);
}

template <class C>
TINYENC_FN void find_exponents(const LevelGroupArguments<C>& arguments) {
  using Thread = TableThread<C>;
  using Real = typename Thread::Real;
  const Thread thread(arguments);
  thread.for_each_level_of_group([&](int level) {
    Real largest = 0;
    for_each_term(thread, level, [&](u32, const Real* term) {
      TINYENC_UNROLL
      for (int f = 0; f < Thread::n_values; ++f) {
        if (isfinite(term[f])) largest = fmax(largest, fabs(term[f]));
      }
    });
    TINYENC_UNROLL
    for (int step = 1; step < warp_size; step *= 2) {
      largest = fmax(largest, __shfl_xor_sync(whole_warp, largest, step));
    }
    if (lane_index() != 0 || largest == 0) return;
    // Looking first spares nearly all of the atomics, which would queue on one address.
    const long long exponent = ilogb(largest) + 1 + exponent_bias;
    if (exponent > exponent_of(arguments, level))
      atomicMax(&exponent_of(arguments, level), exponent);
  });
}

template <class C>
TINYENC_FN void scatter_integer_sums(const LevelGroupArguments<C>& arguments) {
  using Thread = TableThread<C>;
  using Real = typename Thread::Real;
  const Thread thread(arguments);
  thread.for_each_level_of_group([&](int level) {
    const int shift = fraction_bits(arguments, level);
    for_each_term(thread, level, [&](u32 row, const Real* term) {
      TINYENC_UNROLL
      for (int f = 0; f < Thread::n_values; ++f) {
        const u32 index = thread.index_of(level, row) + f;
        if (isfinite(term[f])) {
          atomicAdd(reinterpret_cast<u64*>(sum_of(arguments, index)),
                    u64(llrint(ldexp(term[f], shift))));
        } else {  // Loss scaling must see these, and their sum has no order either.
          atomicAdd(static_cast<Real*>(arguments.table) + index, term[f]);
        }
      }
    });
  });
}

template <class C>
TINYENC_FN void add_integer_sums(const LevelGroupArguments<C>& arguments) {
  using Real = TypeOf<C::input_type>;
  const auto& level = arguments.levels[blockIdx.y];
  const int shift = fraction_bits(arguments, blockIdx.y);
  const u64 end = level.offset + u64(level.rows) * C::n_features;
  for (u64 i = u64(level.offset) + blockIdx.x * C::block_size + threadIdx.x; i < end;
       i += gridDim.x * C::block_size) {
    if (const long long sum = *sum_of(arguments, i)) {
      static_cast<Real*>(arguments.table)[i] += ldexp(Real(sum), -shift);
    }
  }
}

}  // namespace tinyenc::cuda
