#include "cpu/vector/staged_output.h"
#include "cpu/vector/table_rows.h"

namespace tinyenc::cpu::TINYENC_CPU_PATH {
namespace {

static_assert(block_size == 64, "a set of points is the bits of a u64");

/// The second-level cache of a typical core. Prefetching rows that fit in it only adds work.
constexpr u64 l2_bytes = 1 << 20;

/// The points of a block for which `condition(i)` holds, where i starts a vector.
template <class Condition>
TINYENC_FN u64 points_where(Block block, Condition condition) {
  u64 points = 0;
  for (int i = 0; i < block.count; i += n_lanes) points |= to_bits(condition(i)) << i;
  return points & ~u64{0} >> (block_size - block.count);
}

/// A level is a few bytes of each point's row of dy, so every point misses the cache. Asking for
/// the rows early hides that behind the block's other work.
void prefetch_rows(const ConstView& dy, Block block, std::int64_t column) {
  if (dy.feature_stride != 1) return;
  with_type(dy.dtype, [&]<class Stored>(Stored) TINYENC_LAMBDA {
    for (int i = 0; i < block.count; ++i) prefetch(element<Stored>(dy, block.first + i, column));
  });
}

/// One of `n_parts` equal parts of the next block. Fetching a whole block at once would stall.
Block part_of_next_block(Block block, int part, int n_parts, std::int64_t n_points) {
  const int begin = block_size * part / n_parts, end = block_size * (part + 1) / n_parts;
  const std::int64_t first = block.first + block_size + begin;
  return {first, first + end - begin <= n_points ? end - begin : 0};
}

/// The table's random reads keep the processor's own prefetcher from following a dense array.
template <class AnyView>
TINYENC_FN void prefetch_points(const AnyView& view, Block block) {
  if (block.first + block.count > view.n_points || view.point_stride != view.n_features) return;
  const std::int64_t point_bytes = view.n_features * size_of(view.dtype);
  const char* start = static_cast<const char*>(view.data) + block.first * point_bytes;
  for (std::int64_t i = 0; i < block.count * point_bytes; i += cache_line) prefetch(start + i);
}

/// Finds the corners that a block of points reads, one level at a time.
class Locator {
 public:
  BlockCorners corners;
  Column level_weights;  ///< with a level of detail only
  u64 active_points;     ///< a bit for each point at which the level is on

  Locator(const TableJob& job, bool directed)
      : job_(job), find_corners_(corners_stage(job, directed)) {}

  bool has_lod() const { return job_.lod != math::Lod::None; }
  bool is_active(int i) const { return active_points >> i & 1; }

  void start(Block block) {
    block_ = block;
    prefetch_points(job_.operands.x, {block.first + block_size, block_size});
    corners.inputs.read(job_.operands, block, 0, job_.n_inputs);
    if (has_lod()) load_columns(job_.operands.x, block, job_.n_inputs, 1, &ratios_);
  }

  /// False if the level is off for the whole block.
  bool locate(int level) {
    active_points = ~u64{0} >> (block_size - block_.count);
    if (has_lod()) {
      active_points = points_where(block_, [&](int i) TINYENC_LAMBDA {
        const Real weight =
            math::level_weight(job_.lod, load<Real>(ratios_.at + i), level, job_.n_levels);
        store(level_weights.at + i, weight);
        return weight > Scalar(0);
      });
      if (active_points == 0) return false;
    }
    find_corners_(job_, level, block_.count, corners);
    if (has_lod()) send_inactive_points_to_row_zero();
    return true;
  }

  /// Scales each point's row by the level's weight. Where the level is off, even a NaN becomes 0.
  template <class Row>
  void apply_lod(Row* rows) const {
    if (!has_lod()) return;
    for (int i = 0; i < block_.count; ++i) {
      rows[i] = is_active(i) ? rows[i] * level_weights.at[i] : Row{};
    }
  }

 private:
  // These points still read a row each, and one that they all share costs no cache miss.
  void send_inactive_points_to_row_zero() {
    for (int i = 0; i < block_.count; i += n_lanes) {
      const auto active = load<Real>(level_weights.at + i) > Scalar(0);
      for (int corner = 0; corner < job_.n_corners; ++corner) {
        u32* rows = corners.rows[corner].at + i;
        store(rows, select(active, load<Index>(rows), Index(0u)));
      }
    }
  }

  const TableJob& job_;
  Stage find_corners_;
  Block block_;
  Column ratios_;
};

template <int F>
struct Loops : Rows<F> {
  using Row = typename Rows<F>::Row;

  static void gather(const TableJob& job, Range levels, Range points, const View& y) {
    const Operands& operands = job.operands;
    Locator locator(job, operands.x_direction.data);
    const BlockCorners& corners = locator.corners;
    const StagedOutput<F> output(job, y);
    for_each_block(points, [&](Block block) {
      locator.start(block);
      for (int level = levels.begin; level < levels.end; ++level) {
        const View place = output.place_of(block, level);
        prefetch_points(place, {0, block.count});
        Row sums[block_size] = {};
        if (locator.locate(level)) {
          Loops::add_weighted_rows(job, operands.params, level, corners, corners.weights,
                                   block.count, sums);
          if (operands.params_direction) {
            Loops::add_weighted_rows(job, operands.params_direction, level, corners,
                                     corners.plain_weights, block.count, sums);
          }
          locator.apply_lod(sums);
        }
        Loops::store_block(place, sums);
      }
    });
  }

  static void finish_gather(const TableJob& job, Range points, const View& y) {
    const StagedOutput<F> output(job, y);
    for_each_block(points, [&](Block block) { output.finish(block); });
  }

  static void scatter(const TableJob& job, int level, Range rows, const ConstView& dy,
                      void* gradient) {
    Scalar* level_gradient = static_cast<Scalar*>(gradient) + job.levels[level].offset;
    const u32 first_row = rows.begin, n_rows = rows.end - rows.begin;
    const bool outgrows_l2 = u64{n_rows} * sizeof(Row) > l2_bytes;
    Locator locator(job, job.operands.x_direction.data);

    for_each_block({0, dy.n_points}, [&](Block block) {
      locator.start(block);
      if (!locator.locate(level)) return;
      Row upstream[block_size];
      Loops::load_block(dy, block, level, upstream);
      locator.apply_lod(upstream);
      for (int corner = 0; corner < job.n_corners; ++corner) {
        u64 owned = locator.active_points;
        if (n_rows < job.levels[level].rows) {
          owned &= points_where(block, [&](int i) TINYENC_LAMBDA {
            return load<Index>(locator.corners.rows[corner].at + i) - first_row < n_rows;
          });
        }
        prefetch_rows(dy, part_of_next_block(block, corner, job.n_corners, dy.n_points), level * F);
        Loops::add_to_gradient(level_gradient, locator.corners, corner, owned, upstream,
                               outgrows_l2 && corner + 1 < job.n_corners);
      }
    });
  }

  static void input_gradient(const TableJob& job, Range levels, Range points, const ConstView& dy,
                             const View& dx) {
    const Stage pull_back = pull_back_stage(job, job.operands.x_direction.data);
    Locator locator(job, false);
    for_each_block(points, [&](Block block) {
      prefetch_rows(dy, block, levels.begin * F);
      locator.start(block);
      Column sums[max_table_inputs];
      for (int k = 0; k < job.n_inputs; ++k) sums[k] = {};
      for (int level = levels.begin; level < levels.end; ++level) {
        if (!locator.locate(level)) continue;
        Row upstream[block_size];
        Loops::load_block(dy, block, level, upstream);
        Loops::dot_with_rows(job, level, locator.corners, block.count, upstream);
        pull_back(job, level, block.count, locator.corners);
        for (int k = 0; k < job.n_inputs; ++k) {
          locator.apply_lod(locator.corners.dx[k].at);
          for (int i = 0; i < block.count; ++i) sums[k].at[i] += locator.corners.dx[k].at[i];
        }
      }
      add_columns(dx, block, 0, job.n_inputs, sums);
    });
  }
};

template <class Visit>
void with_features(const TableJob& job, Visit visit) {
  if (job.n_features == 1) return visit(Loops<1>{});
  if (job.n_features == 2) return visit(Loops<2>{});
  if (job.n_features == 4) return visit(Loops<4>{});
  visit(Loops<8>{});
}

}  // namespace

const TableLoops table_loops = {
    [](const TableJob& job, Range levels, Range points, const View& y) {
      with_features(job, [&](auto loops) { loops.gather(job, levels, points, y); });
    },
    [](const TableJob& job, Range points, const View& y) {
      with_features(job, [&](auto loops) { loops.finish_gather(job, points, y); });
    },
    [](const TableJob& job, int level, Range rows, const ConstView& dy, void* gradient) {
      with_features(job, [&](auto loops) { loops.scatter(job, level, rows, dy, gradient); });
    },
    [](const TableJob& job, Range levels, Range points, const ConstView& dy, const View& dx) {
      with_features(job, [&](auto loops) { loops.input_gradient(job, levels, points, dy, dx); });
    },
};

}  // namespace tinyenc::cpu::TINYENC_CPU_PATH
