// Tensor cores read only the first 11 significant bits of a float32. Each factor is therefore split
// into a high and a low part, and three products of the parts give float32's accuracy. Their sums
// round towards zero, which would build up, so callers add a few terms at a time, the small first.
#pragma once

#include "cuda/kernels/tensor_cores.cuh"

namespace tinyenc::cuda {

struct SplitFloat {
  u32 high, low;

  /// What would round to an infinity goes into the low part. As a high part, it would meet the
  /// other factor's low part, which may be 0 or have the wrong sign, and give a NaN.
  TINYENC_FN explicit SplitFloat(float x) {
    const u32 bits = __float_as_uint(x);
    const bool is_finite = fabsf(x) < __uint_as_float(0x7f7ff000);
    high = (bits + 0x1000) & (is_finite ? 0xffffe000 : 0xc0000000);
    low = __float_as_uint(x - __uint_as_float(high));
  }
};

/// A `Fragment` or a `Factor` that holds one float32 in each register, and so only 8 terms.
template <class Registers>
struct Split {
  Registers high, low;

  Split() = default;
  TINYENC_FN explicit Split(const Registers& whole) {
    TINYENC_UNROLL
    for (int i = 0; i < 4; ++i) {
      const SplitFloat parts(__uint_as_float(whole.at[i / 2][i % 2]));
      high.at[i / 2][i % 2] = parts.high;
      low.at[i / 2][i % 2] = parts.low;
    }
  }
};

/// Calls add(i, a's part, whether b's part is the low one) for the products of `count` factors.
template <int count, class Add>
TINYENC_FN void for_each_split_product(const Split<Fragment>* a, Add add) {
  TINYENC_UNROLL
  for (int i = 0; i < count; ++i) {
    add(i, a[i].low, false);
    add(i, a[i].high, true);
  }
  TINYENC_UNROLL
  for (int i = 0; i < count; ++i) add(i, a[i].high, false);
}

TINYENC_FN void add_to(Block<float>& sums, const Block<float>& terms) {
  sums = each([](float sum, float term) { return sum + term; }, sums, terms);
}

/// sums += a b, over `count` times 8 terms.
template <int count>
TINYENC_FN void multiply_add(Block<float>& sums, const Split<Fragment> (&a)[count],
                             const Split<Factor> (&b)[count]) {
  Block<float> own = {};
  for_each_split_product<count>(a, [&](int i, const Fragment& left, bool is_low) {
    const Factor& right = is_low ? b[i].low : b[i].high;
    TINYENC_UNROLL
    for (int j = 0; j < 2; ++j) {
      float *upper = &own.at[0][2 * j], *lower = &own.at[1][2 * j];
      asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
          "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
          : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])
          : "r"(left.at[0][0]), "r"(left.at[1][0]), "r"(left.at[0][1]), "r"(left.at[1][1]),
            "r"(right.at[j][0]), "r"(right.at[j][1]));
    }
  });
  add_to(sums, own);
}

}  // namespace tinyenc::cuda
