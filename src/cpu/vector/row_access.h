// One row of a table as a vector with a feature in each lane, and how it is read and written.
#pragma once

#include <type_traits>

#include "cpu/vector/storage.h"

namespace tinyenc::cpu::TINYENC_CPU_PATH {

// This stands apart from `RowAccess`, inside which GCC would take the type for a scalar.
template <int F>
struct RowOf {
  typedef Scalar Type __attribute__((vector_size(F * sizeof(Scalar))));
  /// A row where it is stored. Through memcpy, GCC moves a short one by way of an integer register.
  struct __attribute__((packed, may_alias)) InMemory {
    Type row;
  };
};

template <int F>
struct RowAccess {
  using Row = typename RowOf<F>::Type;
  using InMemory = typename RowOf<F>::InMemory;

  template <class Stored>
  static TINYENC_FN Row read(const Stored* values, std::int64_t stride = 1) {
    if constexpr (sizeof(Stored) == sizeof(Scalar)) {
      if (stride == 1) return reinterpret_cast<const InMemory*>(values)->row;
    }
#ifdef TINYENC_NEON
    if constexpr (F > 1 && std::is_same_v<Stored, Half>) {
      if (stride == 1) return widen_adjacent(values);
    }
#endif
    Row row = {};
    for (int f = 0; f < F; ++f) row[f] = widen(values[f * stride]);
    return row;
  }

  template <class Stored>
  static TINYENC_FN void write(Stored* values, std::int64_t stride, Row row) {
    if constexpr (sizeof(Stored) == sizeof(Scalar)) {
      if (stride == 1) {
        reinterpret_cast<InMemory*>(values)->row = row;
        return;
      }
    }
#ifdef TINYENC_NEON
    if constexpr (F > 1 && std::is_same_v<Stored, Half>) {
      if (stride == 1) return narrow_adjacent(row, values);
    }
#endif
    for (int f = 0; f < F; ++f) narrow(row[f], values[f * stride]);
  }

#ifdef TINYENC_NEON
 private:
  // One instruction converts four values. GCC does not find it for a loop over so few.
  static TINYENC_FN Row widen_adjacent(const Half* values) {
    if constexpr (F == 2) {
      return vget_low_f32(vcvt_f32_f16(float16x4_t(vdup_n_u32(load<u32>(values)))));
    } else {
      return vcvt_f32_f16(load<float16x4_t>(values));
    }
  }

  static TINYENC_FN void narrow_adjacent(Row row, Half* values) {
    if constexpr (F == 2) {
      store(values, vget_lane_u32(uint32x2_t(vcvt_f16_f32(vcombine_f32(row, row))), 0));
    } else {
      store(values, vcvt_f16_f32(row));
    }
  }
#endif
};

#ifdef TINYENC_NEON
/// Eight features are two registers. GCC would keep a single vector of that width in memory.
template <>
struct RowAccess<8> {
  struct Row {
    Floats low, high;

    TINYENC_FN float operator[](int f) const { return f < 4 ? low[f] : high[f - 4]; }
    TINYENC_FN Row operator+(Row other) const { return {low + other.low, high + other.high}; }
    TINYENC_FN Row operator*(Row other) const { return {low * other.low, high * other.high}; }
    TINYENC_FN Row operator*(float factor) const { return {low * factor, high * factor}; }
    TINYENC_FN void operator+=(Row other) { *this = *this + other; }
  };

  template <class Stored>
  static TINYENC_FN Row read(const Stored* values, std::int64_t stride = 1) {
    return {RowAccess<4>::read(values, stride), RowAccess<4>::read(values + 4 * stride, stride)};
  }

  template <class Stored>
  static TINYENC_FN void write(Stored* values, std::int64_t stride, Row row) {
    RowAccess<4>::write(values, stride, row.low);
    RowAccess<4>::write(values + 4 * stride, stride, row.high);
  }
};
#endif

}  // namespace tinyenc::cpu::TINYENC_CPU_PATH
