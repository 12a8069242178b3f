// Narrow float32 rows of several points side by side in one vector, through gather instructions.
// For rows of one or two values, that takes a third of the instructions of loading each.
#pragma once

#include "cpu/vector/simd.h"

namespace tinyenc::cpu::TINYENC_CPU_PATH {

template <int F>
struct Gathers {
  static constexpr bool exist = false;
};

#if defined(__AVX2__) && !defined(TINYENC_FLOAT64)

template <>
struct Gathers<1> {
  static constexpr bool exist = true;

  /// Indices are signed: they must be below 2^31.
  static TINYENC_FN Real rows(const float* table, const u32* indices) {
#ifdef __AVX512F__
    return Real(_mm512_i32gather_ps(load<__m512i>(indices), table, 4));
#else
    return Real(_mm256_i32gather_ps(table, load<__m256i>(indices), 4));
#endif
  }

  /// Each point's value, once for each of its features.
  static TINYENC_FN Real spread(const float* values) { return load<Real>(values); }

  static TINYENC_FN void store_row_sums(float* sums, Real rows) { store(sums, rows); }
};

template <>
struct Gathers<2> {
  static constexpr bool exist = true;

#ifdef __AVX512F__
  static TINYENC_FN Real rows(const float* table, const u32* indices) {
    return Real(Floats(_mm512_i32gather_pd(load<__m256i>(indices), table, 8)));
  }
  static TINYENC_FN Real spread(const float* values) {
    return Real(_mm512_moveldup_ps(Floats(_mm512_cvtepu32_epi64(load<__m256i>(values)))));
  }
  static TINYENC_FN void store_row_sums(float* sums, Real rows) {
    store(sums, _mm512_cvtepi64_epi32(__m512i(rows.lanes + _mm512_movehdup_ps(rows.lanes))));
  }
#else
  static TINYENC_FN Real rows(const float* table, const u32* indices) {
    const auto* pairs = reinterpret_cast<const double*>(table);
    return Real(Floats(_mm256_i32gather_pd(pairs, load<__m128i>(indices), 8)));
  }
  static TINYENC_FN Real spread(const float* values) {
    return Real(_mm256_moveldup_ps(Floats(_mm256_cvtepu32_epi64(load<__m128i>(values)))));
  }
  static TINYENC_FN void store_row_sums(float* sums, Real rows) {
    store(sums,
          _mm_hadd_ps(_mm256_castps256_ps128(rows.lanes), _mm256_extractf128_ps(rows.lanes, 1)));
  }
#endif
};

#endif

}  // namespace tinyenc::cpu::TINYENC_CPU_PATH
