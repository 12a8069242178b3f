// Float32 blocks for the fused kernels, from sm_80 on. They stay whole in registers and in shared
// memory, and each product splits them as split_floats.cuh describes.
#pragma once

#include "cuda/kernels/tensor_cores.cuh"

namespace tinyenc::cuda {

// A fused kernel has hundreds of these products. As one statement each, they compile in half the
// time. Only the left factor's split has the case for infinities, since it holds the points' values
// and serves many products. In every split, that case would cost a third more instructions.

// clang-format off
#define TINYENC_BLOCK(use, block)                                                     \
  use(block.at[0][0]), use(block.at[0][1]), use(block.at[0][2]), use(block.at[0][3]), \
  use(block.at[1][0]), use(block.at[1][1]), use(block.at[1][2]), use(block.at[1][3])
#define TINYENC_SPLIT(name, x, mask)                      \
  "mov.b32 high_" name ", " x ";"                         \
  "add.u32 high_" name ", high_" name ", 0x1000;"         \
  "and.b32 high_" name ", high_" name ", " mask ";"       \
  "sub.rn.f32 low_" name ", " x ", high_" name ";"
#define TINYENC_BEGIN(i, a, b)                                                \
  "abs.f32 s" #i ", %" #a "; setp.lt.f32 is_finite, s" #i ", 0f7f7ff000;"     \
  "selp.b32 mask, 0xffffe000, 0xc0000000, is_finite;"                         \
  TINYENC_SPLIT("a" #i, "%" #a, "mask")                                       \
  TINYENC_SPLIT("b" #i, "%" #b, "0xffffe000")                                 \
  "mov.f32 s" #i ", 0.0;"
#define TINYENC_MMA(sums, a, a0, a1, a2, a3, b, b0, b1)                  \
  "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 " sums ","         \
  "{" a #a0 ", " a #a1 ", " a #a2 ", " a #a3 "}, {" b #b0 ", " b #b1 "}, " sums ";"
#define TINYENC_PRODUCT(a, b)                              \
  TINYENC_MMA("{s0, s2, s4, s6}", a, 0, 4, 1, 5, b, 0, 1)  \
  TINYENC_MMA("{s1, s3, s5, s7}", a, 0, 4, 1, 5, b, 4, 5)  \
  TINYENC_MMA("{s0, s2, s4, s6}", a, 2, 6, 3, 7, b, 2, 3)  \
  TINYENC_MMA("{s1, s3, s5, s7}", a, 2, 6, 3, 7, b, 6, 7)
#define TINYENC_END(i) "add.rn.f32 %" #i ", %" #i ", s" #i ";"

/// sums += a b. A lane's part of b has four adjacent terms of two adjacent columns.
template <class T>
TINYENC_FN void multiply_add(Block<float>& sums, const Block<float>& a, const Block<float>& b) {
  asm("{ .reg .b32 high_a<8>, low_a<8>, high_b<8>, low_b<8>, mask;"
      ".reg .f32 s<8>; .reg .pred is_finite;"
      TINYENC_BEGIN(0,  8, 16) TINYENC_BEGIN(1,  9, 17) TINYENC_BEGIN(2, 10, 18)
      TINYENC_BEGIN(3, 11, 19) TINYENC_BEGIN(4, 12, 20) TINYENC_BEGIN(5, 13, 21)
      TINYENC_BEGIN(6, 14, 22) TINYENC_BEGIN(7, 15, 23)
      TINYENC_PRODUCT("low_a", "high_b")
      TINYENC_PRODUCT("high_a", "low_b")
      TINYENC_PRODUCT("high_a", "high_b")
      TINYENC_END(0) TINYENC_END(1) TINYENC_END(2) TINYENC_END(3)
      TINYENC_END(4) TINYENC_END(5) TINYENC_END(6) TINYENC_END(7) "}"
      : TINYENC_BLOCK("+f", sums)
      : TINYENC_BLOCK("f", a), TINYENC_BLOCK("f", b));
}
// clang-format on

#undef TINYENC_BLOCK
#undef TINYENC_SPLIT
#undef TINYENC_BEGIN
#undef TINYENC_MMA
#undef TINYENC_PRODUCT
#undef TINYENC_END

/// A tile in shared memory with the methods of `SharedTile`. Its blocks lie one after another, and
/// within one, runs of eight values change places so that no access meets a bank twice.
template <int width>
struct FloatTile {
  float* values;

  TINYENC_FN float* at(u32 row, u32 column) const {
    const u32 swizzle = ((row ^ row >> 1 ^ row >> 3) & 1) << 4 | (row & 4) << 1;
    return values + (row / 16 * width + column / 16 * 16) * 16 + row % 16 / 2 * 32 +
           (column % 16 ^ swizzle);
  }
  /// `row` is a multiple of 16.
  TINYENC_FN FloatTile from_row(int row) const { return {values + row * width}; }

  TINYENC_FN void store(int row, int column, const Block<float>& block) const {
    TINYENC_UNROLL
    for (int half = 0; half < 2; ++half) {
      const float* own = block.at[half];
      *from_block(row, column).own_four(half) = {own[0], own[1], own[2], own[3]};
    }
  }

  TINYENC_FN Block<float> load(int row, int column) const {
    const float4 a = *from_block(row, column).own_four(0), b = *from_block(row, column).own_four(1);
    return {{{a.x, a.y, a.z, a.w}, {b.x, b.y, b.z, b.w}}};
  }

  // The factors' loads are volatile, or the compiler would try to keep all weights in registers.

  TINYENC_FN Block<float> right(int row, int column) const {
    Block<float> block;
    TINYENC_UNROLL
    for (int j = 0; j < 2; ++j) {
      float* own = block.at[j];
      asm volatile("ld.shared.v4.f32 {%0, %1, %2, %3}, [%4];"
                   : "=f"(own[0]), "=f"(own[1]), "=f"(own[2]), "=f"(own[3])
                   : "r"(from_block(row, column).address(own_pair() + j, own_feature())));
    }
    return block;
  }

  TINYENC_FN Block<float> right_over_rows(int row, int column) const {
    Block<float> block;
    TINYENC_UNROLL
    for (int i = 0; i < 4; ++i) {
      asm volatile("ld.shared.v2.f32 {%0, %1}, [%2];"
                   : "=f"(block.at[0][i]), "=f"(block.at[1][i])
                   : "r"(from_block(row, column).address(own_feature() + i, own_pair())));
    }
    return block;
  }

  /// With this factor, a lane's part of the product has two adjacent rows.
  TINYENC_FN Block<float> left_over_rows(int row, int column) const {
    return right_over_rows(row, column);
  }

 private:
  static TINYENC_FN int own_pair() { return lane_index() / 4 * 2; }

  TINYENC_FN FloatTile from_block(int row, int column) const {
    return {values + row * width + column * 16};
  }

  TINYENC_FN float4* own_four(int half) const {
    return reinterpret_cast<float4*>(at(own_point(half), own_feature()));
  }

  TINYENC_FN u32 address(int row, int column) const { return shared_address(at(row, column)); }
};

}  // namespace tinyenc::cuda
