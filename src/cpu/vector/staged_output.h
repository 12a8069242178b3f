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
      std::int64_t column = 0;
#ifdef __AVX512F__
      if (block.count == block_size) column = transpose_squares(staged, rows, width);
#endif
      for (; column < width; column += F) {
        for (int i = 0; i < block.count; ++i) {
          __builtin_memcpy(rows + i * width + column, staged + column * block.count + i * F,
                           F * sizeof(Stored));
        }
      }
    });
  }

 private:
  static constexpr u64 max_row_bytes = 512;

#ifdef __AVX512F__
  /// Moves squares of as many points and levels as one vector has room for. Gives the number of
  /// columns that they cover.
  template <class Stored>
  static int transpose_squares(const Stored* staged, Stored* rows, std::int64_t width) {
    constexpr int lanes_per_level = F * sizeof(Stored) / sizeof(float);
    int column = 0;
    if constexpr (lanes_per_level > 0) {
      constexpr int side = n_lanes / lanes_per_level;
      for (; column + side * F <= width; column += side * F) {
        for (int point = 0; point < block_size; point += side) {
          Real square[side];
          for (int k = 0; k < side; ++k)
            square[k] = load<Real>(staged + (column + k * F) * block_size + point * F);
          transpose_square(square);
          for (int k = 0; k < side; ++k) store(rows + (point + k) * width + column, square[k]);
        }
      }
    }
    return column;
  }

  /// Each round interleaves the first half of the vectors with the second.
  template <int side>
  static TINYENC_FN void transpose_square(Real (&square)[side]) {
    constexpr int run = n_lanes / side;
    const Index low = for_each_lane<Index>([](int lane) TINYENC_LAMBDA {
      return lane / run % 2 * n_lanes + lane / run / 2 * run + lane % run;
    });
    const Index halves[] = {low, low + u32(n_lanes / 2)};
#pragma GCC unroll 4
    for (int n_done = 1; n_done < side; n_done *= 2) {
      Real mixed[side];
#pragma GCC unroll 16
      for (int k = 0; k < side; ++k) {
        mixed[k] = Real(_mm512_permutex2var_ps(square[k / 2].lanes, Register(halves[k % 2].lanes),
                                               square[(k + side) / 2].lanes));
      }
      for (int k = 0; k < side; ++k) square[k] = mixed[k];
    }
  }
#endif

  const View& y_;
  bool is_staged_;
};

}  // namespace tinyenc::cpu::TINYENC_CPU_PATH
