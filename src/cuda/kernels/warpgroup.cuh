// Hopper's matrix instructions, which four warps issue together for 64 rows. They run on their own
// while the warps go on, and read their factors from shared memory with no trip through registers.
// Each warp's sums and left factor are laid out as for the older instructions.
#pragma once

#include "cuda/kernels/tensor_cores.cuh"

namespace tinyenc::cuda {

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
inline constexpr bool has_warpgroups = true;
#else
inline constexpr bool has_warpgroups = false;
#endif

/// The bits of a tile's description that say how its squares of 8 x 8 values lie, in 16 bytes.
template <bool over_rows, class Tile>
TINYENC_FN constexpr u64 layout_bits() {
  if constexpr (Tile::is_swizzled) {
    constexpr u64 swizzles_128_bytes = u64(1) << 62, down = Tile::offset(8, 0) / 8;
    return swizzles_128_bytes | 1 << 16 | down << 32;  // An instruction stays within one panel.
  } else {
    constexpr u64 across = Tile::square_stride / 8, down = Tile::band_stride / 8;
    return over_rows ? down << 16 | across << 32 : across << 16 | down << 32;
  }
}

/// How the instructions find the part of a tile that starts at a block.
template <bool over_rows, class Tile>
TINYENC_FN u64 describe(Tile tile, int row, int column) {
  return layout_bits<over_rows, Tile>() + (shared_address(tile.values) >> 4) +
         Tile::offset(row, column) / 8;
}

#define TINYENC_SUMS(use, n)                                                                  \
  use(sums[n].at[0][0]), use(sums[n].at[0][1]), use(sums[n].at[1][0]), use(sums[n].at[1][1]), \
      use(sums[n].at[0][2]), use(sums[n].at[0][3]), use(sums[n].at[1][2]), use(sums[n].at[1][3])
#define TINYENC_NAMES_1 "%0, %1, %2, %3, %4, %5, %6, %7"
#define TINYENC_NAMES_2 TINYENC_NAMES_1 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define TINYENC_NAMES_3 TINYENC_NAMES_2 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define TINYENC_NAMES_4 TINYENC_NAMES_3 ", %24, %25, %26, %27, %28, %29, %30, %31"
#define TINYENC_SUMS_1(use) TINYENC_SUMS(use, 0)
#define TINYENC_SUMS_2(use) TINYENC_SUMS_1(use), TINYENC_SUMS(use, 1)
#define TINYENC_SUMS_4(use) TINYENC_SUMS_2(use), TINYENC_SUMS(use, 2), TINYENC_SUMS(use, 3)
#define TINYENC_WGMMA_AS(type, use, count, columns, rest, ...)                      \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" columns "k16.f32." type "." type \
               " {" TINYENC_NAMES_##count "}, " rest ";"                            \
               : TINYENC_SUMS_##count(use)                                          \
               : __VA_ARGS__)
// Sums that are overwritten are outputs alone, or their registers would be held all the time.
#define TINYENC_WGMMA(...)                                                        \
  if constexpr (is_half<T> && adds) TINYENC_WGMMA_AS("f16", "+f", __VA_ARGS__);   \
  if constexpr (is_half<T> && !adds) TINYENC_WGMMA_AS("f16", "=f", __VA_ARGS__);  \
  if constexpr (!is_half<T> && adds) TINYENC_WGMMA_AS("bf16", "+f", __VA_ARGS__); \
  if constexpr (!is_half<T> && !adds) TINYENC_WGMMA_AS("bf16", "=f", __VA_ARGS__);

/// Starts `count` adjacent blocks of sums = a b, or of sums += a b.
template <class T, int count, bool over_rows, bool adds, class Tile>
TINYENC_FN void start_product(Block<float>* sums, const Fragment& a, Tile b, int row, int column) {
  constexpr int now = count >= 4 ? 4 : count >= 2 ? 2 : 1;
#define TINYENC_FACTORS                                               \
  "r"(a.at[0][0]), "r"(a.at[1][0]), "r"(a.at[0][1]), "r"(a.at[1][1]), \
      "l"(describe<over_rows>(b, row, column)), "n"(int(adds)), "n"(int(over_rows))
  if constexpr (now == 4) {
    TINYENC_WGMMA(4, "64", "{%32, %33, %34, %35}, %36, %37, 1, 1, %38", TINYENC_FACTORS)
  } else if constexpr (now == 2) {
    TINYENC_WGMMA(2, "32", "{%16, %17, %18, %19}, %20, %21, 1, 1, %22", TINYENC_FACTORS)
  } else {
    TINYENC_WGMMA(1, "16", "{%8, %9, %10, %11}, %12, %13, 1, 1, %14", TINYENC_FACTORS)
  }
#undef TINYENC_FACTORS
  if constexpr (count > now) {
    constexpr int step = now * block_side;
    start_product<T, count - now, over_rows, adds>(sums + now, a, b, row + (over_rows ? 0 : step),
                                                   column + (over_rows ? step : 0));
  }
}

/// Starts sums += a' b over the 16 rows from `row` on, for 64 columns of a and `count` blocks of b.
template <class T, int count, class Left, class Right>
TINYENC_FN void start_product_over_rows(Block<float>* sums, Left a, Right b, int row, int a_column,
                                        int b_column) {
  constexpr int now = count >= 4 ? 4 : count >= 2 ? 2 : 1;
  constexpr bool adds = true;
  const u64 left = describe<true>(a, row, a_column), right = describe<true>(b, row, b_column);
  if constexpr (now == 4) {
    TINYENC_WGMMA(4, "64", "%32, %33, 1, 1, 1, 1, 1", "l"(left), "l"(right))
  } else if constexpr (now == 2) {
    TINYENC_WGMMA(2, "32", "%16, %17, 1, 1, 1, 1, 1", "l"(left), "l"(right))
  } else {
    TINYENC_WGMMA(1, "16", "%8, %9, 1, 1, 1, 1, 1", "l"(left), "l"(right))
  }
  if constexpr (count > now) {
    start_product_over_rows<T, count - now>(sums + now, a, b, row, a_column,
                                            b_column + now * block_side);
  }
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define TINYENC_ON_HOPPER(...) asm volatile(__VA_ARGS__ : "memory")
#else
#define TINYENC_ON_HOPPER(...)
#endif

TINYENC_FN void begin_products() { TINYENC_ON_HOPPER("wgmma.fence.sync.aligned;" ::); }
TINYENC_FN void end_products() { TINYENC_ON_HOPPER("wgmma.commit_group.sync.aligned;" ::); }

/// Lets products that start after the next barrier see this thread's writes to shared memory.
TINYENC_FN void publish_tiles() { TINYENC_ON_HOPPER("fence.proxy.async.shared::cta;" ::); }

template <int n_groups_left_running>
TINYENC_FN void wait_for_products() {
  TINYENC_ON_HOPPER("wgmma.wait_group.sync.aligned %0;" ::"n"(n_groups_left_running));
}

/// Keeps the compiler from moving a use of the sums across a wait.
template <int count>
TINYENC_FN void pin(Block<float> (&sums)[count]) {
  TINYENC_UNROLL
  for (int n = 0; n < count; ++n) asm volatile("" : TINYENC_SUMS("+f", n));
}

/// The same for a factor, which must be complete before the first product begins.
TINYENC_FN void pin(Fragment& a) {
  asm volatile("" : "+r"(a.at[0][0]), "+r"(a.at[0][1]), "+r"(a.at[1][0]), "+r"(a.at[1][1]));
}

}  // namespace tinyenc::cuda
