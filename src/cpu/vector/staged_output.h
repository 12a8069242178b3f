#pragma once

#include "cpu/vector/storage.h"

namespace tinyenc::cpu::TINYENC_CPU_PATH {

/// Writing a few bytes of every row for each level would pass the whole output through the cache
/// each time, and push the table out. So a block's own memory holds its results level by level,
/// until the last is in and they are put in their places.
template <int F>
class StagedOutput {
 public:
  StagedOutput(const TableJob& job, const View& y)
      : y_(y),
        is_staged_(job.has_many_groups && job.n_features == F && y.feature_stride == 1 &&
                   y.point_stride == y.n_features &&
                   y.n_features * size_of(y.dtype) <= max_row_bytes) {}

  /// Where the block's F results from that column on go.
  View place_of(Block block, int first_column) const {
    const std::int64_t column = first_column * (is_staged_ ? block.count : 1);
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
