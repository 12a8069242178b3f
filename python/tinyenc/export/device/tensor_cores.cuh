// The instructions that the warp-wide form is written in. A `u32` holds two float16 values.
#pragma once

#include "memory.cuh"

namespace tinyenc::exported {

#ifdef __CUDACC__
/// The warp-wide ones are volatile, so that the compiler moves none of them into a caller's branch.
struct TensorCores {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 750
  static constexpr bool exist = false;
#else
  static constexpr bool exist = true;
#endif

  static TINYENC_FN int lane() {
    u32 index;
    asm("mov.u32 %0, %%laneid;" : "=r"(index));
    return int(index % 32);
  }

  /// Stops the kernel where the matrix products would mix in garbage, or another model's weights.
  static TINYENC_FN void check_whole_warp(const void* params, const void* dparams) {
    const auto is_shared = [](const void* pointer) {
      const auto address = reinterpret_cast<math::u64>(pointer);
      return __ballot_sync(~0u, __shfl_sync(~0u, address, 0) == address) == ~0u;
    };
    if (is_shared(params) && is_shared(dparams)) return;
#ifdef __CUDA_ARCH__  // nvcc's pass for the host knows no printf without an include.
    ::printf("tinyenc: a warp-wide call needs all 32 threads, with the same params and dparams\n");
#endif
    __trap();
  }

  static TINYENC_FN u32 round_pair(float first, float second) {
    u32 pair;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
#else
    asm("{.reg .b16 a, b; cvt.rn.f16.f32 a, %1; cvt.rn.f16.f32 b, %2; mov.b32 %0, {a, b};}"
        : "=r"(pair)
        : "f"(first), "f"(second));
#endif
    return pair;
  }

  static TINYENC_FN u32 round_pair(Half first, Half second) {
    return first.bits | u32(second.bits) << 16;
  }

  static TINYENC_FN float widen(u32 pair, int index) {
    return float(Half{static_cast<unsigned short>(pair >> 16 * index)});
  }

  /// The word of the lane whose index differs from this one's in the bits of `mask`.
  static TINYENC_FN u32 exchange(u32 word, int mask) { return __shfl_xor_sync(~0u, word, mask); }

  /// Transposes an 8 x 8 matrix. Lane 4g + t holds the columns 2t and 2t + 1 of row g.
  static TINYENC_FN u32 transpose(u32 pair) {
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
    return pair;
  }

  /// Adds [16, 16] times the transpose of [8, 16] to [16, 8]. Each matrix is made of 8 x 8 ones
  /// that are laid out as above; `upper` and `lower` are the rows from 0 and from 8.
  static TINYENC_FN void multiply_add(float* upper, float* lower, const u32* upper_left,
                                      const u32* lower_left, const u32* right) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])
        : "r"(upper_left[0]), "r"(lower_left[0]), "r"(upper_left[1]), "r"(lower_left[1]),
          "r"(right[0]), "r"(right[1]));
#else
    TINYENC_UNROLL
    for (int k = 0; k < 2; ++k) {
      asm volatile(
          "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
          "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
          : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])
          : "r"(upper_left[k]), "r"(lower_left[k]), "r"(right[k]));
    }
#endif
  }
};
#endif

}  // namespace tinyenc::exported
