// A warp holds a 16 x 16 block of a matrix as the tensor cores want it: each lane has 2 x 4 values.
//
// The instructions give a lane the columns 2t, 2t + 1, 2t + 8 and 2t + 9, where t is its place in a
// group of four. The weights are stored with their rows and columns shuffled so that these stand
// for the four adjacent features from 4t on, and four lanes move a whole sector between them.
#pragma once

#include "cuda/kernels/common.cuh"

namespace tinyenc::cuda {

inline constexpr int block_side = 16;

TINYENC_FN constexpr int blocks_in(int count) { return (count + block_side - 1) / block_side; }
TINYENC_FN constexpr int padded(int count) { return blocks_in(count) * block_side; }

/// Where the shuffled weights keep a feature.
TINYENC_FN int shuffled(int feature) {
  return (feature & ~14) | (feature & 2) << 2 | (feature & 12) >> 1;
}

/// The point that a row of the instructions stands for. Half a warp then has every other row of a
/// tile in shared memory, and those lie in different banks.
TINYENC_FN int point_of_row(int row) { return (row & ~7) | (row & 3) << 1 | (row & 4) >> 2; }

TINYENC_FN int own_point(int half) { return point_of_row(lane_index() / 4) + 8 * half; }
TINYENC_FN int own_feature() { return lane_index() % 4 * 4; }

/// Where a lane's two rows and two pairs of columns lie in a block of sums over points.
struct SumsOrder {
  int row = lane_index() / 4, row_step = 8;
  int column = lane_index() % 4 * 2, column_step = 8;
};

/// A lane's part of a block.
template <class Number>
struct Block {
  Number at[2][4];
};

/// The same in 16 bits, two values to a register.
struct Fragment {
  u32 at[2][2];
};

/// The block of function(a's value, b's value, ...).
template <class Function, class... Numbers>
TINYENC_FN auto each(Function function, const Block<Numbers>&... blocks) {
  Block<decltype(function(blocks.at[0][0]...))> result;
  TINYENC_UNROLL
  for (int i = 0; i < 8; ++i) result.at[i / 4][i % 4] = function(blocks.at[i / 4][i % 4]...);
  return result;
}

/// Order 0 is a number's value, and order 1 its tangent.
template <class Number>
TINYENC_FN auto part_of(const Block<Number>& block, int order) {
  return each([&](Number x) { return order == 0 ? math::primal(x) : math::highest_order(x); },
              block);
}

template <class T>
inline constexpr bool is_half = false;
template <>
inline constexpr bool is_half<Half> = true;

/// From sm_80 on, the instruction can also clamp at zero, which gives a ReLU for free.
template <class T, bool clamps = false>
TINYENC_FN u32 round_pair(float first, float second) {
#if __CUDA_ARCH__ >= 800
  u32 pair;
#define TINYENC_ROUND(kind) \
  asm("cvt.rn." kind ".f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second))
  if constexpr (is_half<T> && clamps) TINYENC_ROUND("relu.f16x2");
  if constexpr (is_half<T> && !clamps) TINYENC_ROUND("f16x2");
  if constexpr (!is_half<T> && clamps) TINYENC_ROUND("relu.bf16x2");
  if constexpr (!is_half<T> && !clamps) TINYENC_ROUND("bf16x2");
#undef TINYENC_ROUND
  return pair;
#else
  static_assert(!clamps);
  return T(first).bits | u32(T(second).bits) << 16;
#endif
}

template <class T, bool clamps = false>
TINYENC_FN Fragment rounded(const Block<float>& block) {
  Fragment fragment;
  TINYENC_UNROLL
  for (int i = 0; i < 4; ++i) {
    const float* pair = &block.at[i / 2][i % 2 * 2];
    fragment.at[i / 2][i % 2] = round_pair<T, clamps>(pair[0], pair[1]);
  }
  return fragment;
}

/// Zeroes two values at a time where `mask` is zero. Both 16-bit types have the same zeros.
TINYENC_FN void keep_where_nonzero(Fragment& fragment, const Fragment& mask) {
  TINYENC_UNROLL
  for (int i = 0; i < 4; ++i) {
    u32 is_nonzero;
    asm("set.neu.u32.f16x2 %0, %1, %2;" : "=r"(is_nonzero) : "r"(mask.at[i / 2][i % 2]), "r"(0));
    fragment.at[i / 2][i % 2] &= is_nonzero;
  }
}

template <class T>
TINYENC_FN Block<float> widened(const Fragment& fragment) {
  Block<float> block;
  TINYENC_UNROLL
  for (int i = 0; i < 8; ++i) {
    T value;
    value.bits = fragment.at[i / 4][i / 2 % 2] >> i % 2 * 16;
    block.at[i / 4][i % 4] = value;
  }
  return block;
}

/// Four adjacent values of a row, and zeros from `n_columns` on.
template <class Stored, class Real>
TINYENC_FN void read_four(const Array& array, i64 row, int column, int n_columns, Real* values) {
  constexpr int width = smaller(4, 16 / sizeof(Stored));
  if (array.moves_by_four) {
    const Stored* from = static_cast<Stored*>(array.data) + row * array.point_stride + column;
    TINYENC_UNROLL
    for (int i = 0; i < 4; i += width) {
      const auto pack =
          column < n_columns ? Pack<Stored, width>::load(from + i) : Pack<Stored, width>{};
      TINYENC_UNROLL
      for (int j = 0; j < width; ++j) values[i + j] = Real(pack.at[j]);
    }
  } else {
    TINYENC_UNROLL
    for (int i = 0; i < 4; ++i) {
      const Stored* from = element<Stored>(array, row, column + i);
      values[i] = column + i < n_columns ? Real(Pack<Stored, 1>::load(from).at[0]) : Real(0);
    }
  }
}

template <class Stored, class Real>
TINYENC_FN void write_four(const Array& array, i64 row, int column, int n_columns,
                           const Real* values) {
  if (array.moves_by_four) {
    if (column >= n_columns) return;
    Stored* to = static_cast<Stored*>(array.data) + row * array.point_stride + column;
    if constexpr (sizeof(Stored) == 2) {
      *reinterpret_cast<uint2*>(to) = {round_pair<Stored>(values[0], values[1]),
                                       round_pair<Stored>(values[2], values[3])};
    } else {
      constexpr int width = 16 / sizeof(Stored);
      TINYENC_UNROLL
      for (int i = 0; i < 4; i += width) {
        Pack<Stored, width> pack;
        TINYENC_UNROLL
        for (int j = 0; j < width; ++j) pack.at[j] = Stored(values[i + j]);
        pack.store(to + i);
      }
    }
  } else {
    TINYENC_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (column + i < n_columns) *element<Stored>(array, row, column + i) = Stored(values[i]);
    }
  }
}

/// Where a block lies in arrays that have a row for each point.
struct Place {
  i64 first_point, n_points;
  int first_feature;

  TINYENC_FN i64 point(int half) const { return first_point + own_point(half); }
  TINYENC_FN bool has_point(int half) const { return point(half) < n_points; }
  TINYENC_FN int feature() const { return first_feature + own_feature(); }
  TINYENC_FN Place shifted(int n_features) const {
    return {first_point, n_points, first_feature + n_features};
  }

  /// Zeros outside the array.
  template <class Stored, class Real>
  TINYENC_FN Block<Real> read(const Array& array, int n_columns) const {
    Block<Real> block;
    TINYENC_UNROLL
    for (int half = 0; half < 2; ++half) {
      read_four<Stored>(array, point(half), feature(), has_point(half) ? n_columns : 0,
                        block.at[half]);
    }
    return block;
  }

  template <class Stored, class Real>
  TINYENC_FN void write(const Array& array, int n_columns, const Block<Real>& block) const {
    TINYENC_UNROLL
    for (int half = 0; half < 2; ++half) {
      write_four<Stored>(array, point(half), feature(), has_point(half) ? n_columns : 0,
                         block.at[half]);
    }
  }

  /// From one of our own padded 16-bit arrays. Past the end it gives zeros, or the last point.
  TINYENC_FN Fragment read_fragment(const Matrix& matrix, bool repeats_last) const {
    Fragment fragment;
    TINYENC_UNROLL
    for (int half = 0; half < 2; ++half) {
      uint2 pairs = __ldg(four_at(matrix, min(point(half), n_points - 1)));
      if (!repeats_last && !has_point(half)) pairs = {0, 0};
      fragment.at[half][0] = pairs.x;
      fragment.at[half][1] = pairs.y;
    }
    return fragment;
  }

  TINYENC_FN void write_fragment(const Matrix& matrix, const Fragment& fragment) const {
    TINYENC_UNROLL
    for (int half = 0; half < 2; ++half) {
      if (has_point(half))
        *four_at(matrix, point(half)) = {fragment.at[half][0], fragment.at[half][1]};
    }
  }

  // These two move this block and the next, as 16 bytes a row from each lane. That mixes the two
  // blocks' columns, but takes half as many requests.

  TINYENC_FN void read_two(const Matrix& matrix, bool repeats_last, Fragment* two) const {
    TINYENC_UNROLL
    for (int half = 0; half < 2; ++half) {
      uint4 pairs = __ldg(eight_at(matrix, min(point(half), n_points - 1)));
      if (!repeats_last && !has_point(half)) pairs = {};
      two[0].at[half][0] = pairs.x;
      two[0].at[half][1] = pairs.y;
      two[1].at[half][0] = pairs.z;
      two[1].at[half][1] = pairs.w;
    }
  }

  TINYENC_FN void write_two(const Matrix& matrix, const Fragment* two) const {
    TINYENC_UNROLL
    for (int half = 0; half < 2; ++half) {
      const u32 *first = two[0].at[half], *second = two[1].at[half];
      if (has_point(half))
        *eight_at(matrix, point(half)) = {first[0], first[1], second[0], second[1]};
    }
  }

 private:
  TINYENC_FN uint4* eight_at(const Matrix& matrix, i64 row) const {
    return reinterpret_cast<uint4*>(four_at(matrix, row) + lane_index() % 4);
  }

  TINYENC_FN uint2* four_at(const Matrix& matrix, i64 row) const {
    return reinterpret_cast<uint2*>(static_cast<Half*>(matrix.data) + row * matrix.point_stride +
                                    own_feature() + first_feature);
  }
};

}  // namespace tinyenc::cuda
