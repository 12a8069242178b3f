// A table's part of a trainer's step. Some blocks scatter a few levels, which keeps L2 busy, while
// the others update the levels before those, which keeps memory busy.
//
// Where a batch touches few of a level's rows, that level's gradient is never written. Each term
// goes into the bin for a range of rows. A block then sums one bin's terms in shared memory, and
// updates the rows that they name and no others.
#pragma once

#include "cuda/kernels/counting.cuh"
#include "cuda/kernels/optimizer.cuh"
#include "cuda/kernels/scatter.cuh"

namespace tinyenc::cuda {

template <class C>
struct LevelStepArguments {
  TableStepArguments step;
  LevelGroupArguments<C> table;
};

/// A term that finds its bin full is added to the gradient as usual.
template <class C>
TINYENC_FN void fill_bins(const TableThread<C>& thread, int level, const TableStepArguments& step) {
  using Thread = TableThread<C>;
  const BinnedLevel& bins = step.filled[level];
  const bool active = thread.has_point && thread.level_weight(level) > 0;
  const bool writes = active && thread.first_feature == 0;

  // All the tickets are asked for before any is awaited.
  Ticket tickets[C::n_corners / Thread::corner_lanes];
  Ticket* ticket = tickets;
  thread.corners(level, [&](int, u32 row, float) {
    *ticket++ =
        Ticket(step.counts, (bins.first_bin + (row >> bins.row_bits)) * step.count_stride, writes);
  });
  ticket = tickets;
  thread.corners(level, [&](int, u32 row, float weight) {
    const u32 place = __shfl_sync(whole_warp, ticket++->place(), 0, C::feature_lanes);
    if (place < C::bin_capacity) {
      const u32 bin = bins.first_bin + (row >> bins.row_bits);
      const u32 own_row = row & ((1u << bins.row_bits) - 1);
      const Term term{u32(thread.point) << bins.row_bits | own_row,
                      weight * thread.level_weight(level)};
      if (writes) step.terms[bin * C::bin_capacity + place] = term;
    } else if (active) {
      auto values = thread.upstream(level);
      TINYENC_UNROLL
      for (float& value : values.at) value *= weight;
      add_atomically<Thread::n_values, C::rows_are_aligned>(
          static_cast<float*>(thread.arguments.table) + thread.index_of(level, row), values.at);
    }
  });
}

struct ParamRange {
  i64 begin, end;
};

/// One block's bin. A thread moves a *piece* of a row at once, which is 16 bytes at most.
template <class C>
class Bin {
  static constexpr int V = smaller(C::n_features, C::width), pieces_per_row = C::n_features / V;
  static constexpr int capacity = C::bin_capacity * pieces_per_row;
  static constexpr int per_thread = capacity / C::block_size;
  using Piece = Floats<V>;

 public:
  /// `index` counts through the bins of all the emptied levels.
  TINYENC_FN Bin(const LevelStepArguments<C>& arguments, u32 index)
      : step_(arguments.step), table_(arguments.table), level_(step_.emptied) {
    while (index >= level_->n_bins) index -= level_++->n_bins;
    bin_ = level_->first_bin + index;
    first_param_ = level_->begin + (i64(index) << level_->row_bits) * C::n_features;
  }

  /// Updates the rows that have terms. If the bin has overflowed, this moves its terms to the
  /// gradient instead, and gives its parameters for the caller to update.
  TINYENC_FN ParamRange empty() const {
    const u32 count = step_.counts[bin_ * step_.count_stride];
    if (count == 0) return {};
    const u32 n_pieces = min(count, u32(C::bin_capacity)) * pieces_per_row;
    Addend addends[per_thread];
    // With no branch between them, all these reads are in flight at once.
    TINYENC_UNROLL
    for (int j = 0; j < per_thread; ++j)
      addends[j] = read_addend(min(j * C::block_size + threadIdx.x, n_pieces - 1));
    const bool has_overflowed = count > C::bin_capacity;
    if (has_overflowed) {
      for_each_index(n_pieces, [&](int j, u32) {
        add_atomically<V, true>(step_.segment.gradient + param_of(addends[j].piece),
                                addends[j].value.at);
      });
      __syncthreads();
    } else {
      update_pieces(addends, n_pieces);
    }
    if (threadIdx.x == 0) step_.counts[bin_ * step_.count_stride] = 0;
    if (!has_overflowed) return {};
    return {first_param_, min(first_param_ + (C::n_features << level_->row_bits), level_->end)};
  }

 private:
  struct Addend {
    u32 piece;  ///< within the bin
    Piece value;
  };

  template <class Visit>
  static TINYENC_FN void for_each_index(u32 count, Visit visit) {
    TINYENC_UNROLL
    for (int j = 0; j < per_thread; ++j) {
      if (const u32 index = j * C::block_size + threadIdx.x; index < count) visit(j, index);
    }
  }

  TINYENC_FN i64 param_of(u32 piece) const { return first_param_ + piece * V; }

  TINYENC_FN Addend read_addend(u32 index) const {
    const Term term = step_.terms[bin_ * C::bin_capacity + index / pieces_per_row];
    const u32 row = term.point_and_row & ((1u << level_->row_bits) - 1);
    const u32 part = index % pieces_per_row;
    const float* dy =
        element<float>(table_.y, term.point_and_row >> level_->row_bits, level_->column + part * V);
    const Piece upstream =
        read_values<Piece, C::dy_is_aligned ? V : 1>(dy, table_.y.feature_stride);
    return {row * pieces_per_row + part, upstream * term.weight};
  }

  /// The sums lie in the order of their pieces, so that neighbouring lanes share sectors.
  TINYENC_FN void update_pieces(const Addend* addends, u32 n_addends) const {
    using Lanes = ThreadLanes<V>;
    __shared__ u32 is_touched[C::block_size], n_touched_before[C::block_size];
    __shared__ unsigned short pieces[capacity];
    __shared__ typename Lanes::Raw sums[capacity];
    const auto bit_of = [](u32 piece) { return 1u << piece % 32; };
    const auto place_of = [&](u32 piece) {
      return n_touched_before[piece / 32] + __popc(is_touched[piece / 32] & (bit_of(piece) - 1));
    };

    is_touched[threadIdx.x] = 0;
    __syncthreads();
    bool is_first[per_thread];
    for_each_index(n_addends, [&](int j, u32) {
      const u32 piece = addends[j].piece;
      is_first[j] = !(atomicOr(is_touched + piece / 32, bit_of(piece)) & bit_of(piece));
    });
    __syncthreads();
    const RunningCount touched = count_over_block<C::block_size>(__popc(is_touched[threadIdx.x]));
    n_touched_before[threadIdx.x] = touched.before;
    __syncthreads();

    // Adding floats atomically in shared memory is slow, and most pieces have only one addend.
    for_each_index(n_addends, [&](int j, u32) {
      if (!is_first[j]) return;
      const u32 place = place_of(addends[j].piece);
      pieces[place] = addends[j].piece;
      sums[place] = math::bit_cast<typename Lanes::Raw>(addends[j].value);
    });
    __syncthreads();
    for_each_index(n_addends, [&](int j, u32) {
      if (is_first[j]) return;
      float* sum = reinterpret_cast<float*>(sums + place_of(addends[j].piece));
      TINYENC_UNROLL
      for (int f = 0; f < V; ++f) atomicAdd(sum + f, addends[j].value.at[f]);
    });
    __syncthreads();

    const math::Segment& segment = step_.segment;
    TINYENC_UNROLL_BY(1)
    for (u32 place = threadIdx.x; place < touched.total; place += C::block_size) {
      const auto sum = sums[place];
      math::update<Lanes, ConstantStack<C>>(segment, segment.for_tables, param_of(pieces[place]),
                                            [&] { return math::bit_cast<Piece>(sum); });
    }
  }

  const TableStepArguments& step_;
  const TableArguments& table_;
  const BinnedLevel* level_;
  u32 bin_;
  i64 first_param_;
};

/// A block takes a tile of points through one level.
template <class C>
TINYENC_FN void scatter_block(const LevelStepArguments<C>& arguments, u32 block) {
  const auto& [step, table] = arguments;
  const TableThread<C> thread(table, block % step.n_tiles);
  const int level = block / step.n_tiles;
  if (step.filled[level].n_bins > 0) {
    fill_bins(thread, level, step);
  } else {
    scatter_level(thread, level);
  }
}

template <class C>
TINYENC_FN void update_block(const LevelStepArguments<C>& arguments, u32 block) {
  const TableStepArguments& step = arguments.step;
  constexpr int params_at_once = C::block_size * C::width;
  const i64 begin = step.begin + i64(block) * params_at_once;
  ParamRange range{begin, min(begin + params_at_once, step.end)};
  if (block >= step.n_sweeping_blocks)
    range = Bin<C>(arguments, block - step.n_sweeping_blocks).empty();
  TINYENC_UNROLL_BY(1)
  for (i64 i = range.begin + threadIdx.x * C::width; i < range.end; i += params_at_once)
    update_at<C>(step.segment, i);
}

/// The scattering blocks are spread evenly among the others.
template <class C>
TINYENC_FN void scatter_and_update(const LevelStepArguments<C>& arguments) {
  static_assert(sizeof arguments <= max_argument_bytes);
  const auto n_scattering_before = [&](u64 block) {
    return u32(block * arguments.step.scattering_share >> 32);
  };
  const u32 before = n_scattering_before(blockIdx.x);
  if (n_scattering_before(blockIdx.x + 1) > before) {
    scatter_block(arguments, before);
  } else {
    update_block(arguments, blockIdx.x - before);
  }
}

}  // namespace tinyenc::cuda
