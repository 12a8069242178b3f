// Hopper's products with a right factor that we pack ourselves, in 16 bits or in float32.
#pragma once

#include "cuda/kernels/async_copies.cuh"
#include "cuda/kernels/split_floats.cuh"
#include "cuda/kernels/warpgroup.cuh"

namespace tinyenc::cuda {

/// A right factor in shared memory. It has 16 bytes of terms for each of its columns, then the next
/// 16 bytes for each, and so on. An instruction takes two such lines.
template <int n_columns>
struct PackedFactor {
  u64 description;

  static TINYENC_FN PackedFactor at(const uint4* words) {
    return {u64(8) << 32 | n_columns << 16 | shared_address(words) >> 4};
  }
  TINYENC_FN PackedFactor from(int line, int column = 0) const {
    return {description >> 32 << 32 | u32(description) + line * n_columns + column};
  }
};

#define TINYENC_NAMES_8                                                              \
  TINYENC_NAMES_4                                                                    \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47" \
  ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define TINYENC_SUMS_8(use)                                                              \
  TINYENC_SUMS_4(use), TINYENC_SUMS(use, 4), TINYENC_SUMS(use, 5), TINYENC_SUMS(use, 6), \
      TINYENC_SUMS(use, 7)
#define TINYENC_WGMMA_TF32(use, count, columns, rest, ...)               \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" columns               \
               "k8.f32.tf32.tf32 {" TINYENC_NAMES_##count "}, " rest ";" \
               : TINYENC_SUMS_##count(use)                               \
               : __VA_ARGS__)
#define TINYENC_FACTORS \
  "r"(a.at[0][0]), "r"(a.at[1][0]), "r"(a.at[0][1]), "r"(a.at[1][1]), "l"(b.description)
#define TINYENC_PACKED_WGMMA(count, columns, factors)                               \
  if constexpr (sizeof(T) == 2) {                                                   \
    TINYENC_WGMMA(count, columns, factors ", 1, 1, 1, 0", TINYENC_FACTORS)          \
  } else if constexpr (adds) {                                                      \
    TINYENC_WGMMA_TF32("+f", count, columns, factors ", 1, 1, 1", TINYENC_FACTORS); \
  } else {                                                                          \
    TINYENC_WGMMA_TF32("=f", count, columns, factors ", 0, 1, 1", TINYENC_FACTORS); \
  }

/// Starts `count` adjacent blocks of sums += a b. In float32 it may be sums = a b instead.
template <class T, int count, bool adds = true, int n_columns>
TINYENC_FN void start_packed_product(Block<float>* sums, const Fragment& a,
                                     PackedFactor<n_columns> b) {
  static_assert(adds || sizeof(T) == 4);
  constexpr int now = count >= 8 ? 8 : count >= 4 ? 4 : count >= 2 ? 2 : 1;
  if constexpr (now == 8) {
    TINYENC_PACKED_WGMMA(8, "128", "{%64, %65, %66, %67}, %68")
  } else if constexpr (now == 4) {
    TINYENC_PACKED_WGMMA(4, "64", "{%32, %33, %34, %35}, %36")
  } else if constexpr (now == 2) {
    TINYENC_PACKED_WGMMA(2, "32", "{%16, %17, %18, %19}, %20")
  } else {
    TINYENC_PACKED_WGMMA(1, "16", "{%8, %9, %10, %11}, %12")
  }
  if constexpr (count > now)
    start_packed_product<T, count - now, adds>(sums + now, a, b.from(0, now * block_side));
}

#undef TINYENC_FACTORS

/// Starts sums = a b over `depth` times 8 terms. The lines of b's low part follow the high part's.
template <int depth, int count>
TINYENC_FN void start_split_products(Block<float> (&sums)[count], Split<Fragment> (&a)[depth],
                                     PackedFactor<count * block_side> b) {
  TINYENC_UNROLL
  for (Split<Fragment>& factor : a) {
    pin(factor.high);
    pin(factor.low);
  }
  begin_products();
  bool adds = false;
  for_each_split_product<depth>(a, [&](int i, const Fragment& left, bool is_low) {
    const auto right = b.from(2 * (is_low * depth + i));
    if (adds) start_packed_product<float, count>(sums, left, right);
    if (!adds) start_packed_product<float, count, false>(sums, left, right);
    adds = true;
  });
  end_products();
}

}  // namespace tinyenc::cuda
