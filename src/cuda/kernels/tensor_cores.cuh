// The matrix instructions of sm_75 and later, and the tiles in shared memory that feed them.
#pragma once

#include "cuda/kernels/blocks.cuh"

namespace tinyenc::cuda {

/// The right factor of a product: for each half of the columns, the two halves of the sum.
struct Factor {
  u32 at[2][2];
};

template <class T>
TINYENC_FN Factor all_ones() {
  constexpr u32 two = is_half<T> ? 0x3c003c00 : 0x3f803f80;
  return {{{two, two}, {two, two}}};
}

/// sums += a b, in float32.
template <class T>
TINYENC_FN void multiply_add(Block<float>& sums, const Fragment& a, const Factor& b) {
  TINYENC_UNROLL
  for (int j = 0; j < 2; ++j) {
    float *upper = &sums.at[0][2 * j], *lower = &sums.at[1][2 * j];
#if __CUDA_ARCH__ >= 800
#define TINYENC_MMA(type)                                                                    \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                 \
      : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])                       \
      : "r"(a.at[0][0]), "r"(a.at[1][0]), "r"(a.at[0][1]), "r"(a.at[1][1]), "r"(b.at[j][0]), \
        "r"(b.at[j][1]))
    if constexpr (is_half<T>) {
      TINYENC_MMA("f16");
    } else {
      TINYENC_MMA("bf16");
    }
#undef TINYENC_MMA
#else
    TINYENC_UNROLL
    for (int k = 0; k < 2; ++k) {
      asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
          "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
          : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])
          : "r"(a.at[0][k]), "r"(a.at[1][k]), "r"(b.at[j][k]));
    }
#endif
  }
}

/// Rows that are an odd number of 16-byte words apart, so that any eight lie in different banks.
template <class T, int width>
struct InRows {
  static constexpr bool is_swizzled = false;
  static constexpr int stride = width + 16 / sizeof(T);
  static TINYENC_FN constexpr int offset(u32 row, u32 column) { return row * stride + column; }
};

/// Squares of 8 x 8 values, which Hopper's instructions can read too. A gap between the squares
/// lets a warp write a block with no two lanes in one bank.
template <int width, int gap>
struct InSquares {
  static constexpr bool is_swizzled = false;
  static constexpr int square_stride = 64 + gap, band_stride = width / 8 * square_stride;
  static TINYENC_FN constexpr int offset(u32 row, u32 column) {
    return row / 8 * band_stride + column / 8 * square_stride + row % 8 * 8 + column % 8;
  }
};

/// Panels of 64 columns of 16 bits, in which a row's eight words change places according to the
/// row. Hopper's instructions undo this swizzle, and a line of global memory stays in one piece.
/// A tile starts at a multiple of 1,024 bytes.
template <int n_rows>
struct InPanels {
  static constexpr bool is_swizzled = true;
  static TINYENC_FN constexpr int offset(u32 row, u32 column) {
    return (column / 64 * n_rows + row) * 64 + (column % 64 ^ row % 8 * 8);
  }
};

template <class T, class Layout>
struct SharedTile : Layout {
  T* values;

  TINYENC_FN explicit SharedTile(T* start) : values(start) {}

  TINYENC_FN T* at(int row, int column) const { return values + Layout::offset(row, column); }
  /// `row` is a multiple of 8.
  TINYENC_FN SharedTile from_row(int row) const { return SharedTile(at(row, 0)); }

  // Each of the rest moves the block that starts at (row, column).

  TINYENC_FN void store(int row, int column, const Fragment& fragment) const {
    TINYENC_UNROLL
    for (int half = 0; half < 2; ++half) {
      *four_at(row + 8 * half, column) = {fragment.at[half][0], fragment.at[half][1]};
    }
  }

  TINYENC_FN Fragment load(int row, int column) const {
    const uint2 upper = *four_at(row, column), lower = *four_at(row + 8, column);
    return {{{upper.x, upper.y}, {lower.x, lower.y}}};
  }

  /// What `left` loads. From sm_90 on, this takes the registers as a product wants them, and so
  /// leaves the columns shuffled.
  TINYENC_FN void store_left(int row, int column, const Fragment& a) const {
    const u32 address = within(row, column, point_then_across());
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(address),
                 "r"(a.at[0][0]), "r"(a.at[1][0]), "r"(a.at[0][1]), "r"(a.at[1][1])
                 : "memory");
  }

  /// The left factor, from a tile whose rows are points and whose columns are summed over.
  TINYENC_FN Fragment left(int row, int column) const {
    const uint4 r = load_quarters<false>(within(row, column, point_then_across()));
    return {{{r.x, r.z}, {r.y, r.w}}};
  }

  /// The left factor, from a tile whose rows are summed over.
  TINYENC_FN Fragment left_over_rows(int row, int column) const {
    const uint4 r = load_quarters<true>(within(row, column, across_then_down()));
    return {{{r.x, r.z}, {r.y, r.w}}};
  }

  /// The right factor, from a tile whose columns are summed over.
  TINYENC_FN Factor right(int row, int column) const {
    const uint4 r = load_quarters<false>(within(row, column, across_then_down()));
    return {{{r.x, r.y}, {r.z, r.w}}};
  }

  /// The right factor, from a tile whose rows are summed over.
  TINYENC_FN Factor right_over_rows(int row, int column) const {
    const int lane = lane_index();
    const uint4 r =
        load_quarters<true>(within(row, column, Layout::offset(lane % 16, lane / 16 * 8)));
    return {{{r.x, r.y}, {r.z, r.w}}};
  }

 private:
  /// The address of what is at `offset` in the first block, but in the block that starts at (row,
  /// column). The column comes last, so that a row of blocks needs only one register.
  TINYENC_FN u32 within(int row, int column, int offset) const {
    const u32 start = shared_address(values), size = sizeof(T);
    if constexpr (Layout::is_swizzled) return start + size * (Layout::offset(row, column) ^ offset);
    return start + size * (Layout::offset(row, 0) + offset) + size * Layout::offset(0, column);
  }

  TINYENC_FN uint2* four_at(int row, int column) const {
    return reinterpret_cast<uint2*>(at(row, column) + Layout::offset(own_point(0), own_feature()));
  }

  static TINYENC_FN int point_then_across() {
    const int lane = lane_index();
    return Layout::offset(point_of_row(lane % 16), lane / 16 * 8);
  }

  static TINYENC_FN int across_then_down() {
    const int lane = lane_index();
    return Layout::offset(lane % 8 + lane / 16 * 8, lane & 8);
  }

  /// Each lane names one row of one of the block's four 8 x 8 quarters.
  template <bool transposes>
  static TINYENC_FN uint4 load_quarters(u32 address) {
    uint4 r;
    if constexpr (transposes) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w)
                   : "r"(address));
    } else {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w)
                   : "r"(address));
    }
    return r;
  }
};

}  // namespace tinyenc::cuda
