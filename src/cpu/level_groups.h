#pragma once

#include <array>

#include "core/plan.h"
#include "cpu/loops.h"

namespace tinyenc::cpu {

/// A whole table outgrows the cache but a level does not, so many points go through a few levels
/// before any goes through the next few.
class LevelGroups {
 public:
  /// `table` holds all the parameters, or their gradient.
  LevelGroups(const TableLeaf& leaf, int n_active, const void* table, DType dtype,
              std::int64_t n_points)
      : leaf_(leaf), table_(static_cast<const char*>(table)), dtype_(dtype), n_points_(n_points) {
    for (int level = 1; level <= n_active; ++level) {
      if (level == n_active || bytes_of({bounds_[size_], level + 1}) > group_bytes)
        bounds_[++size_] = level;
    }
  }

  std::int64_t size() const { return size_; }
  Range operator[](std::int64_t group) const { return {bounds_[group], bounds_[group + 1]}; }

  /// Fetches one of `n_parts` equal parts of some levels' rows into the cache. Reading them in
  /// order is several times faster than at random. It does nothing unless the points will touch
  /// nearly all the rows anyway, and the levels can stay in the cache.
  void prefetch_levels(Range levels, std::int64_t part, std::int64_t n_parts) const {
    const std::int64_t n_bytes = bytes_of(levels);
    const std::int64_t n_reads = n_points_ * (levels.end - levels.begin) * leaf_.n_corners;
    if (n_bytes > 2 * group_bytes || n_reads < 4 * (n_bytes / cache_line)) return;
    const std::int64_t row_bytes = leaf_.n_features * size_of(dtype_), n_rows = n_bytes / row_bytes;
    const std::int64_t end = n_rows * (part + 1) / n_parts * row_bytes;
    // These are real reads, since AMD's cores drop most of a long run of prefetch instructions.
    const volatile char* start = table_ + leaf_.levels[levels.begin].offset * size_of(dtype_);
    for (std::int64_t at = n_rows * part / n_parts * row_bytes; at < end; at += cache_line) {
      [[maybe_unused]] const char byte = start[at];
    }
  }

 private:
  static constexpr std::int64_t group_bytes = 4 << 20;
  static constexpr int max_levels = 128;

  std::int64_t bytes_of(Range levels) const {
    const Level& last = leaf_.levels[levels.end - 1];
    return (last.offset + last.rows * leaf_.n_features - leaf_.levels[levels.begin].offset) *
           size_of(dtype_);
  }

  const TableLeaf& leaf_;
  const char* table_;
  DType dtype_;
  std::int64_t n_points_;
  std::array<int, max_levels + 1> bounds_ = {};
  int size_ = 0;
};

}  // namespace tinyenc::cpu
