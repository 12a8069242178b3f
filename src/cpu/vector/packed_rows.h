// Narrow float32 rows of several points side by side in one vector, so that one multiplication
// serves them all. Plain loads fill it, since gather instructions are far slower on AMD's cores.
#pragma once

#include <utility>

#include "cpu/vector/simd.h"

namespace tinyenc::cpu::TINYENC_CPU_PATH {

template <int F>
struct PackedRows {
  static constexpr bool exists = false;
};

#if (defined(__AVX2__) && !defined(TINYENC_FLOAT64)) || defined(TINYENC_NEON)

template <class Row, int... lanes>
TINYENC_FN Real rows_at(const float* table, const u32* indices,
                        std::integer_sequence<int, lanes...>) {
  typedef Row Rows __attribute__((vector_size(sizeof(Floats))));
  constexpr u64 width = sizeof(Row) / sizeof(float);
  return Real(Floats(Rows{load<Row>(table + width * indices[lanes])...}));
}

template <>
struct PackedRows<1> {
  static constexpr bool exists = true;

  static TINYENC_FN Real rows(const float* table, const u32* indices) {
    return rows_at<float>(table, indices, std::make_integer_sequence<int, n_lanes>());
  }

  /// Each point's value, once for each of its features.
  static TINYENC_FN Real spread(const float* values) { return load<Real>(values); }

  static TINYENC_FN void store_row_sums(float* sums, Real rows) { store(sums, rows); }
};

template <>
struct PackedRows<2> {
  static constexpr bool exists = true;

  static TINYENC_FN Real rows(const float* table, const u32* indices) {
#ifdef __AVX512F__
    // A masked broadcast reads a row and places it in one instruction.
    const auto everywhere = [&](int i) TINYENC_LAMBDA {
      return _mm512_set1_pd(load<double>(table + u64{2} * indices[i]));
    };
    __m512d rows = everywhere(0);
#pragma GCC unroll 8
    for (int i = 1; i < n_lanes / 2; ++i) rows = _mm512_mask_mov_pd(rows, 1 << i, everywhere(i));
    return Real(Floats(rows));
#else
    return rows_at<double>(table, indices, std::make_integer_sequence<int, n_lanes / 2>());
#endif
  }

#ifdef __AVX512F__
  static TINYENC_FN Real spread(const float* values) {
    return Real(_mm512_moveldup_ps(Floats(_mm512_cvtepu32_epi64(load<__m256i>(values)))));
  }
  static TINYENC_FN void store_row_sums(float* sums, Real rows) {
    store(sums, _mm512_cvtepi64_epi32(__m512i(rows.lanes + _mm512_movehdup_ps(rows.lanes))));
  }
#elif defined(TINYENC_NEON)
  static TINYENC_FN Real spread(const float* values) {
    const Floats two = vcombine_f32(vld1_f32(values), vdup_n_f32(0));
    return Real(vzip1q_f32(two, two));
  }
  static TINYENC_FN void store_row_sums(float* sums, Real rows) {
    vst1_f32(sums, vget_low_f32(vpaddq_f32(rows.lanes, rows.lanes)));
  }
#else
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
