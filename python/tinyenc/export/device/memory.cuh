// Wide reads of parameters, and wide additions to their gradient. An alignment counts values.
#pragma once

#include "tinyenc/math/number.h"

namespace tinyenc::exported {

using math::u32;

template <class T, int count>
struct alignas(count * sizeof(T)) Pack {
  T at[count];
};

/// Parameters of any type are read as they are, except that CUDA's `__half` is replaced below.
template <class Param>
TINYENC_FN const Param* readable(const Param* params) {
  return params;
}

#ifdef __CUDACC__
/// It needs no cuda_fp16.h, whose conversions PyTorch's extensions switch off.
struct Half {
  unsigned short bits;

  TINYENC_FN explicit operator float() const {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
  }
};

TINYENC_FN const Half* readable(const ::__half* params) {
  return reinterpret_cast<const Half*>(params);
}
#endif

template <int count, class Param>
TINYENC_FN Pack<Param, count> read_pack(const Param* from) {
  using Own = Pack<Param, count>;
#ifdef __CUDACC__
  // Read as words, float16 values stay in the pairs that the later instructions take.
  if constexpr (sizeof(Own) >= 4) {
    // A `bit_cast` straight from memory would read byte by byte.
    const auto words = *reinterpret_cast<const Pack<u32, sizeof(Own) / 4>*>(from);
    return math::bit_cast<Own>(words);
  } else {
    return {{*from}};
  }
#else
  Own pack;
  __builtin_memcpy(&pack, from, sizeof pack);
  return pack;
#endif
}

/// `alignment` is a power of two that divides both `count` and the index of the first value.
template <int count, int alignment, class Param, class Value>
TINYENC_FN void read_values(const Param* from, Value* values) {
  constexpr int width = alignment * sizeof(Param) > 16 ? 16 / sizeof(Param) : alignment;
  TINYENC_UNROLL
  for (int i = 0; i < count; i += width) {
    const auto pack = read_pack<width>(from + i);
    TINYENC_UNROLL
    for (int j = 0; j < width; ++j) values[i + j] = Value(pack.at[j]);
  }
}

/// Adds to global memory atomically. On a GPU, sm_90 takes up to four values at a time.
template <int count, int alignment>
TINYENC_FN void add_values(float* to, const float* values) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900 && \
    __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1201
  constexpr int width = alignment > 4 ? 4 : alignment;
  TINYENC_UNROLL
  for (int i = 0; i < count; i += width) {
    const float* v = values + i;
    if constexpr (width == 4) {
      asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(to + i), "f"(v[0]),
                   "f"(v[1]), "f"(v[2]), "f"(v[3]));
    } else if constexpr (width == 2) {
      asm volatile("red.global.add.v2.f32 [%0], {%1, %2};" ::"l"(to + i), "f"(v[0]), "f"(v[1]));
    } else {
      ::atomicAdd(to + i, v[0]);
    }
  }
#elif defined(__CUDACC__)
  TINYENC_UNROLL
  for (int i = 0; i < count; ++i) ::atomicAdd(to + i, values[i]);
#else
  for (int i = 0; i < count; ++i) {
    float seen, sum;
    __atomic_load(to + i, &seen, __ATOMIC_RELAXED);
    do {
      sum = seen + values[i];
    } while (
        !__atomic_compare_exchange(to + i, &seen, &sum, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
  }
#endif
}

/// Makes the compiler compute anew what follows from a value, where keeping it would cost
/// registers.
TINYENC_FN void forget([[maybe_unused]] float& value) {
#ifdef __CUDACC__
  // An instruction that does nothing would be dropped. This one only turns -0 into 0.
  asm("add.rn.f32 %0, %0, 0f00000000;" : "+f"(value));
#endif
}

/// A struct of the maths, from the 32-bit words that the library holds it as.
template <class Plain>
TINYENC_FN Plain from_words(const u32* words) {
  constexpr int n_words = sizeof(Plain) / sizeof(u32);
  u32 copy[n_words];
  TINYENC_UNROLL
  for (int i = 0; i < n_words; ++i) copy[i] = words[i];
  return math::bit_cast<Plain>(copy);
}

/// How far to unroll a loop of `n_turns`. Unrolling keeps arrays in registers, but past a `limit`
/// on the `size` of the work it only makes the compiler slow.
template <int n_turns, int size, int limit>
inline constexpr int unrolling = size <= limit ? n_turns : 1;

}  // namespace tinyenc::exported
