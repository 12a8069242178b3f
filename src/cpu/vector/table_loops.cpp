#include "cpu/vector/mapped_inputs.h"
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
    auto& inputs = corners.inputs;
    const int count = job_.n_inputs + has_lod();
    if (!job_.input_map) return inputs.read(job_.operands, block, 0, count);
    read_mapped(job_.input_map, job_.operands, block, count, inputs.x, inputs.direction);
  }

  /// False if the level is off for the whole block.
  bool locate(int level) {
    active_points = ~u64{0} >> (block_size - block_.count);
    if (has_lod()) {
      const Column& ratios = corners.inputs.x[job_.n_inputs];
      active_points = points_where(block_, [&](int i) TINYENC_LAMBDA {
        const Real weight =
            math::level_weight(job_.lod, load<Real>(ratios.at + i), level, job_.n_levels);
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
};

template <int F, bool is_wide = false>
struct Loops : Rows<F, is_wide> {
  using Row = typename Rows<F, is_wide>::Row;

  static void gather(const TableJob& job, Range levels, Range points, const View& y) {
    const Operands& operands = job.operands;
    Locator locator(job, operands.x_direction.data);
    const BlockCorners& corners = locator.corners;
    const StagedOutput<F> output(job, y);
    for_each_block(points, [&](Block block) {
      locator.start(block);
      for (int level = levels.begin; level < levels.end; ++level) {
        prefetch_points(output.place_of(block, level * Loops::row_width(job)), {0, block.count});
        const bool is_on = locator.locate(level);
        Loops::for_each_piece(job, level, [&](Piece piece) TINYENC_LAMBDA {
          Row sums[block_size] = {};
          if (is_on) {
            Loops::add_weighted_rows(job, operands.params, piece, corners, corners.weights,
                                     block.count, sums);
            if (operands.params_direction) {
              Loops::add_weighted_rows(job, operands.params_direction, piece, corners,
                                       corners.plain_weights, block.count, sums);
            }
            locator.apply_lod(sums);
          }
          Loops::store_block(output.place_of(block, piece.column), sums);
        });
      }
    });
  }

  static void finish_gather(const TableJob& job, Range points, const View& y) {
    const StagedOutput<F> output(job, y);
    for_each_block(points, [&](Block block) { output.finish(block); });
  }

  static void scatter(const TableJob& job, int level, Range rows, const ConstView& dy,
                      void* gradient) {
    const u32 first_row = rows.begin, n_rows = rows.end - rows.begin;
    const u64 width = Loops::row_width(job);
    const bool outgrows_l2 = n_rows * width * sizeof(Scalar) > l2_bytes;
    Locator locator(job, job.operands.x_direction.data);

    for_each_block({0, dy.n_points}, [&](Block block) {
      locator.start(block);
      if (!locator.locate(level)) return;
      Loops::for_each_piece(job, level, [&](Piece piece) TINYENC_LAMBDA {
        Row upstream[block_size];
        Loops::load_block(dy, block, piece, upstream);
        locator.apply_lod(upstream);
        for (int corner = 0; corner < job.n_corners; ++corner) {
          u64 owned = locator.active_points;
          if (n_rows < job.levels[level].rows) {
            owned &= points_where(block, [&](int i) TINYENC_LAMBDA {
              return load<Index>(locator.corners.rows[corner].at + i) - first_row < n_rows;
            });
          }
          prefetch_rows(dy, part_of_next_block(block, corner, job.n_corners, dy.n_points),
                        piece.column);
          Loops::add_to_gradient(static_cast<Scalar*>(gradient) + piece.offset, width,
                                 locator.corners, corner, owned, upstream,
                                 outgrows_l2 && corner + 1 < job.n_corners);
        }
      });
    });
  }

  static void input_gradient(const TableJob& job, Range levels, Range points, const ConstView& dy,
                             const View& dx) {
    const Stage stages[] = {pull_back_stage(job, job.operands.x_direction.data),
                            pull_back_stage(job, false)};
    const int n_stages = needs_plain_gradient(job.input_map, job.operands) ? 2 : 1;
    Locator locator(job, false);
    for_each_block(points, [&](Block block) {
      prefetch_rows(dy, block, levels.begin * job.n_features);
      locator.start(block);
      Column sums[2][max_table_inputs];
      for (int stage = 0; stage < n_stages; ++stage) {
        for (int k = 0; k < job.n_inputs; ++k) sums[stage][k] = {};
      }
      for (int level = levels.begin; level < levels.end; ++level) {
        if (!locator.locate(level)) continue;
        Loops::for_each_piece(job, level, [&](Piece piece) TINYENC_LAMBDA {
          Row upstream[block_size];
          Loops::load_block(dy, block, piece, upstream);
          Loops::dot_with_rows(job, piece, locator.corners, block.count, upstream);
        });
        for (int stage = 0; stage < n_stages; ++stage) {
          stages[stage](job, level, block.count, locator.corners);
          for (int k = 0; k < job.n_inputs; ++k) {
            Column& terms = locator.corners.dx[k];
            locator.apply_lod(terms.at);
            for (int i = 0; i < block.count; ++i) sums[stage][k].at[i] += terms.at[i];
          }
        }
      }
      if (!job.input_map) return add_columns(dx, block, 0, job.n_inputs, sums[0]);
      add_mapped_gradient(job.input_map, job.operands, block, job.n_inputs, sums[0], sums[1], dx);
    });
  }
};

template <class Visit>
void with_features(const TableJob& job, Visit visit) {
  if (job.n_features == 1) return visit(Loops<1>{});
  if (job.n_features == 2) return visit(Loops<2>{});
  if (job.n_features == 4) return visit(Loops<4>{});
  if (job.n_features == 8) return visit(Loops<8>{});
  visit(Loops<widest_piece, true>{});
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
