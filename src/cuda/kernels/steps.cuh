// The pieces in which a streamed kernel moves a layer's values. A lane has two rows of them, which
// are two points, or with dual numbers one point and its tangent.
#pragma once

#include "cuda/kernels/network.cuh"
#include "cuda/kernels/streamed_arguments.h"

namespace tinyenc::cuda {

/// A lane's 16 bytes of a step, for each of its two rows.
template <class T>
struct Step {
  static constexpr int n_terms = step_bytes / sizeof(T), n_blocks = n_terms / block_side;

  u32 at[2][4];

  static TINYENC_FN int count_in(u32 width) { return (width + n_terms - 1) / n_terms; }

  /// Where a byte of signs has that of a lane's value i. The two in a register are four apart.
  static TINYENC_FN constexpr int sign_bit(int i) { return sizeof(T) == 2 ? i / 2 + i % 2 * 4 : i; }

  TINYENC_FN Fragment fragment(int i) const {
    return {{{at[0][2 * i], at[0][2 * i + 1]}, {at[1][2 * i], at[1][2 * i + 1]}}};
  }

  TINYENC_FN Block<float> get(int block) const {
    if constexpr (sizeof(T) == 2) return widened<T>(fragment(block));
    return math::bit_cast<Block<float>>(at);
  }

  TINYENC_FN void set(int i, const Fragment& words) {
    TINYENC_UNROLL
    for (int j = 0; j < 4; ++j) at[j / 2][2 * i + j % 2] = words.at[j / 2][j % 2];
  }

  TINYENC_FN void set(int block, const Block<float>& values) {
    if constexpr (sizeof(T) == 2) set(block, rounded<T>(values));
    if constexpr (sizeof(T) == 4) *this = math::bit_cast<Step>(values);
  }
};

/// Where a lane has its steps of some columns of one of our own arrays. Those are padded to whole
/// blocks, and a step of 16-bit values is two of them.
template <class T, bool directed>
struct StepsInMemory {
  uint4* first;
  typename Choose<directed, int, i64>::Type lower_offset;
  int counts[2];

  TINYENC_FN StepsInMemory(const Matrix* matrices, int column, u32 width, int first_point,
                           int n_points) {
    const int point = first_point + own_point(0);
    const int own = lane_index() % 4 * (Step<T>::n_terms / 4);
    const auto start_of = [&](const Matrix& matrix) {
      return reinterpret_cast<uint4*>(static_cast<T*>(matrix.data) +
                                      i64(point) * int(matrix.point_stride) + (column + own));
    };
    first = start_of(matrices[0]);
    lower_offset =
        directed ? start_of(matrices[1]) - first : int(matrices[0].point_stride) * sizeof(T) / 2;
    const int count = Step<T>::count_in((width + 15) / 16 * 16 - own);
    counts[0] = point < n_points ? count : 0;
    counts[1] = point + (directed ? 0 : 8) < n_points ? count : 0;
    // The compiler would otherwise work these out again for each step.
    asm("" : "+l"(first), "+r"(counts[0]), "+r"(counts[1]));
  }

  TINYENC_FN bool has(int step, int half) const { return step < counts[half]; }
  TINYENC_FN uint4* at(int step, int half) const {
    return first + (4 * step + half * lower_offset);
  }

  /// L2 fetches the next three steps along with one, since memory is slow in small pieces.
  TINYENC_FN Step<T> read(int step) const {
    Step<T> values = {};
    TINYENC_UNROLL
    for (int half = 0; half < 2; ++half) {
      if (!has(step, half)) continue;
      u32* words = values.at[half];
      asm("ld.global.nc.L2::256B.v4.u32 {%0, %1, %2, %3}, [%4];"
          : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
          : "l"(at(step, half)));
    }
    return values;
  }

  /// Asks L2 for the step that lies `n_columns` further on.
  TINYENC_FN void prefetch(int step, int n_columns) const {
    TINYENC_UNROLL
    for (int half = 0; half < 2; ++half) {
      if (has(step, half)) cuda::prefetch(reinterpret_cast<T*>(at(step, half)) + n_columns);
    }
  }

  /// L2 is to drop these first, since much else passes through it before they are read.
  TINYENC_FN void write(int step, const Step<T>& values) const {
    TINYENC_UNROLL
    for (int half = 0; half < 2; ++half) {
      if (has(step, half)) __stcs(at(step, half), math::bit_cast<uint4>(values.at[half]));
    }
  }
};

}  // namespace tinyenc::cuda
