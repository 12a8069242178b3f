// The order of a table's memory accesses. A whole table outgrows the cache but a level does not,
// so many points go through one level before any goes through the next.
#pragma once

#include "cpu/vector/storage.h"

namespace tinyenc::cpu::TINYENC_CPU_PATH {

inline constexpr u64 cache_line = 64;
/// Levels are walked together while they come to no more than this.
inline constexpr u64 group_bytes = 4 << 20;

inline u64 bytes_of(const TableJob& job, Range levels, u64 value_bytes) {
  const Level& last = job.levels[levels.end - 1];
  return (last.offset + last.rows * job.n_features - job.levels[levels.begin].offset) * value_bytes;
}

/// Fetches levels in order, which is several times faster than at random, if the points will touch
/// all of them anyway and they can stay in the cache.
inline void warm_up(const TableJob& job, Range levels, Range points, const void* table,
                    u64 value_bytes) {
  const u64 n_bytes = bytes_of(job, levels, value_bytes);
  const u64 n_reads = (points.end - points.begin) * (levels.end - levels.begin) * job.n_corners;
  if (n_bytes > 2 * group_bytes || n_reads * cache_line < 4 * n_bytes) return;
  const char* start =
      static_cast<const char*>(table) + job.levels[levels.begin].offset * value_bytes;
  for (u64 i = 0; i < n_bytes; i += cache_line) __builtin_prefetch(start + i, 0, 2);
}

/// Calls visit(levels, block) for every block, one group of levels after another.
template <class Visit>
TINYENC_FN void for_each_group(const TableJob& job, Range points, Visit visit) {
  const u64 value_bytes = size_of(job.operands.params_dtype);
  for (Range levels{0, 1}; levels.begin < job.n_active; levels = {levels.end, levels.end + 1}) {
    while (levels.end < job.n_active &&
           bytes_of(job, {levels.begin, levels.end + 1}, value_bytes) <= group_bytes) {
      ++levels.end;
    }
    warm_up(job, levels, points, job.operands.params, value_bytes);
    for_each_block(points, [&](Block block) { visit(levels, block); });
  }
}

/// A level is a few bytes of each point's row of dy, so every point misses the cache. Asking for
/// the rows early hides that behind the block's other work.
inline void prefetch_rows(const ConstView& dy, Block block, std::int64_t column) {
  if (dy.feature_stride != 1) return;
  with_type(dy.dtype, [&]<class Stored>(Stored) TINYENC_LAMBDA {
    for (int i = 0; i < block.count; ++i)
      __builtin_prefetch(element<Stored>(dy, block.first + i, column));
  });
}

/// Writing a few bytes of every row for each level would pass the whole output through the cache
/// each time, and push the table out. So a block's own memory holds its results level by level,
/// until the last is in and they are put in their places.
template <int F>
class StagedOutput {
 public:
  StagedOutput(const TableJob& job, const View& y)
      : y_(y),
        is_staged_(y.feature_stride == 1 && y.point_stride == y.n_features &&
                   y.n_features * size_of(y.dtype) <= max_row_bytes &&
                   bytes_of(job, {0, job.n_active}, size_of(job.operands.params_dtype)) >
                       group_bytes) {}

  /// Where the block's results for a level go.
  View place_of(Block block, int level) const {
    const std::int64_t column = level * F * (is_staged_ ? block.count : 1);
    void* data = with_type(y_.dtype, [&]<class Stored>(Stored) -> void* {
      return element<Stored>(y_, block.first, column);
    });
    return {data, y_.dtype, block.count, F, is_staged_ ? F : y_.point_stride, y_.feature_stride};
  }

  void finish(Block block) const {
    if (!is_staged_) return;
    with_type(y_.dtype, [&]<class Stored>(Stored) {
      Stored staged[block_size * max_row_bytes / sizeof(Stored)];
      Stored* rows = element<Stored>(y_, block.first, 0);
      const std::int64_t width = y_.n_features;
      __builtin_memcpy(staged, rows, block.count * width * sizeof(Stored));
      for (std::int64_t column = 0; column < width; column += F) {
        for (int i = 0; i < block.count; ++i) {
          __builtin_memcpy(rows + i * width + column, staged + column * block.count + i * F,
                           F * sizeof(Stored));
        }
      }
    });
  }

 private:
  static constexpr u64 max_row_bytes = 512;

  const View& y_;
  bool is_staged_;
};

}  // namespace tinyenc::cpu::TINYENC_CPU_PATH
