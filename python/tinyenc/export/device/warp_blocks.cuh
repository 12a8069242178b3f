// Blocks of 16 features that a warp holds between its lanes, as the tensor cores want them.
//
// Lane 4g + t has the features from 4t to 4t + 3 of the four points of the lanes 4g to 4g + 3. The
// instructions take these as their columns 2t, 2t + 1, 2t + 8 and 2t + 9, which is only another
// order of the features. So a lane reads four adjacent weights straight from the flat parameters,
// and points change hands only within four lanes. Nothing needs shared memory.
#pragma once

#include "memory.cuh"

namespace tinyenc::exported {

inline constexpr int block_width = 16;

template <int width>
inline constexpr int blocks_in = (width + block_width - 1) / block_width;

/// A lane's part of a block: [point][feature].
struct Block {
  float at[4][4];
};

/// The same in float16.
struct Fragment {
  u32 at[4][2];
};

/// A lane's part of 16 x 16 weights in float16: four adjacent columns of two rows.
struct Square {
  u32 at[2][2];
};

template <class Warp>
struct Blocks {
  static TINYENC_FN int own_feature() { return Warp::lane() % 4 * 4; }

  /// The rows of a `Square`, in the order that gives a product's outputs the layout of its inputs.
  static TINYENC_FN int own_row(int half) {
    const int group = Warp::lane() / 4;
    return group / 2 * 4 + 2 * half + group % 2;
  }

  /// Rounds value_of(point, feature).
  template <class ValueOf>
  static TINYENC_FN Fragment rounded(ValueOf value_of) {
    Fragment fragment;
    TINYENC_UNROLL
    for (int i = 0; i < 8; ++i) {
      const int point = i / 2, first = i % 2 * 2;
      fragment.at[point][i % 2] =
          Warp::round_pair(value_of(point, first), value_of(point, first + 1));
    }
    return fragment;
  }

  static TINYENC_FN float widened(const Fragment& fragment, int point, int feature) {
    return Warp::widen(fragment.at[point][feature / 2], feature % 2);
  }

  /// The block of each lane's own `values` from `first` on, with zeros past `width`.
  static TINYENC_FN Fragment from_lanes(const float* values, int first, int width) {
    Fragment fragment = rounded([&](int quarter, int i) TINYENC_LAMBDA {
      return first + 4 * quarter + i < width ? values[first + 4 * quarter + i] : 0.f;
    });
    TINYENC_UNROLL
    for (int i = 0; i < 2; ++i) {
      auto& [a, b, c, d] = fragment.at;
      transpose_in_four_lanes(a[i], b[i], c[i], d[i]);
    }
    return fragment;
  }

  /// The reverse, in float32.
  static TINYENC_FN void to_lanes(const Block& block, float* values, int first, int width) {
    TINYENC_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (first + i >= width) continue;
      u32 words[4];
      TINYENC_UNROLL
      for (int point = 0; point < 4; ++point)
        words[point] = math::bit_cast<u32>(block.at[point][i]);
      transpose_in_four_lanes(words[0], words[1], words[2], words[3]);
      TINYENC_UNROLL
      for (int quarter = 0; quarter < 4; ++quarter) {
        const int feature = first + 4 * quarter + i;
        if (feature < width) values[feature] = math::bit_cast<float>(words[quarter]);
      }
    }
  }

  /// Of a `Square`, or of the 16 points of a `Fragment` from `rows` on.
  static TINYENC_FN Square transposed(const u32 (*rows)[2]) {
    Square result;
    TINYENC_UNROLL
    for (int i = 0; i < 4; ++i) result.at[i % 2][i / 2] = Warp::transpose(rows[i / 2][i % 2]);
    return result;
  }

  /// Adds `left` times the transpose of `right` to `sums`, for 16 rows.
  static TINYENC_FN void multiply_add(float (*sums)[4], const u32 (*left)[2], const Square& right) {
    TINYENC_UNROLL
    for (int j = 0; j < 2; ++j) {
      Warp::multiply_add(sums[0] + 2 * j, sums[1] + 2 * j, left[0], left[1], right.at[j]);
    }
  }

  static TINYENC_FN void multiply_add(Block& sums, const Fragment& left, const Square& right) {
    multiply_add(sums.at, left.at, right);
    multiply_add(sums.at + 2, left.at + 2, right);
  }

 private:
  static TINYENC_FN void transpose_in_four_lanes(u32& a, u32& b, u32& c, u32& d) {
    trade(a, b, 1);
    trade(c, d, 1);
    trade(a, c, 2);
    trade(b, d, 2);
  }

  /// Of two lanes, the lower gives its second word for the upper's first.
  static TINYENC_FN void trade(u32& first, u32& second, int mask) {
    const bool is_upper = Warp::lane() & mask;
    const u32 received = Warp::exchange(is_upper ? first : second, mask);
    first = is_upper ? received : first;
    second = is_upper ? second : received;
  }
};

}  // namespace tinyenc::exported
