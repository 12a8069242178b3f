// The four stored types, converted to `Scalar` as they are loaded and back as they are stored.
#pragma once

#include "cpu/loops.h"
#include "cpu/vector/simd.h"

namespace tinyenc::cpu::TINYENC_CPU_PATH {

struct Half {
  unsigned short bits;
};
struct BFloat {
  unsigned short bits;
};

TINYENC_FN u32 bits_of(float x) { return math::bit_cast<u32>(x); }
TINYENC_FN float float_of(u32 bits) { return math::bit_cast<float>(bits); }

TINYENC_FN Scalar widen(float x) { return x; }
TINYENC_FN Scalar widen(double x) { return static_cast<Scalar>(x); }
TINYENC_FN Scalar widen(BFloat x) { return float_of(u32{x.bits} << 16); }
TINYENC_FN void narrow(Scalar x, float& to) { to = static_cast<float>(x); }
TINYENC_FN void narrow(Scalar x, double& to) { to = x; }

TINYENC_FN void narrow(Scalar x, BFloat& to) {
  const u32 bits = bits_of(static_cast<float>(x));
  to.bits = x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

#ifdef __F16C__
TINYENC_FN Scalar widen(Half x) { return _cvtsh_ss(x.bits); }
TINYENC_FN void narrow(Scalar x, Half& to) { to.bits = _cvtss_sh(x, _MM_FROUND_TO_NEAREST_INT); }
#elif defined(TINYENC_NEON)
TINYENC_FN Scalar widen(Half x) {
  float16_t half;
  __builtin_memcpy(&half, &x, sizeof half);
  return half;
}
TINYENC_FN void narrow(Scalar x, Half& to) {
  const float16_t half = x;
  __builtin_memcpy(&to, &half, sizeof to);
}
#else
inline Scalar widen(Half x) {
  const u32 sign = u32{x.bits} >> 15 << 31, magnitude = x.bits & 0x7fffu;
  if (magnitude >= 0x7c00) return float_of(sign | 0x7f800000 | magnitude << 13);
  const float value = magnitude < 0x400 ? static_cast<float>(magnitude) * 0x1p-24f
                                        : float_of(magnitude << 13) * 0x1p112f;
  return float_of(sign | bits_of(value));
}

inline void narrow(Scalar x, Half& to) {
  const u32 bits = bits_of(static_cast<float>(x)), magnitude = bits & 0x7fffffff;
  const float size = float_of(magnitude);
  u32 half;
  if (size != size) {
    half = 0x7e00;
  } else if (size >= 65520) {
    half = 0x7c00;
  } else if (size < 0x1p-14f) {
    half = bits_of(size + 0.5f) - bits_of(0.5f);  // the sum is rounded to a multiple of 2^-24
  } else {
    half = (magnitude - (112 << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  }
  to.bits = static_cast<unsigned short>(bits >> 31 << 15 | half);
}
#endif

/// Calls `visit` with a value of the type that `dtype` names.
template <class Visit>
TINYENC_FN auto with_type(DType dtype, Visit visit) {
  if (dtype == DType::Float32) return visit(float{});
  if (dtype == DType::Float16) return visit(Half{});
  if (dtype == DType::BFloat16) return visit(BFloat{});
  return visit(double{});
}

template <class Stored>
TINYENC_FN const Stored* element(const ConstView& view, std::int64_t point, std::int64_t column) {
  return static_cast<const Stored*>(view.data) + point * view.point_stride +
         column * view.feature_stride;
}

template <class Stored>
TINYENC_FN Stored* element(const View& view, std::int64_t point, std::int64_t column) {
  return static_cast<Stored*>(view.data) + point * view.point_stride + column * view.feature_stride;
}

/// Up to `block_size` consecutive points.
struct Block {
  std::int64_t first;
  int count;
};

template <class Visit>
TINYENC_FN void for_each_block(Range points, Visit visit) {
  for (std::int64_t first = points.begin; first < points.end; first += block_size) {
    const std::int64_t rest = points.end - first;
    visit(Block{first, rest < block_size ? static_cast<int>(rest) : block_size});
  }
}

/// One value for each point of a block.
template <class T>
struct alignas(64) ColumnOf {
  T at[block_size];
};
using Column = ColumnOf<Scalar>;

// `transpose` takes `count` columns out of a whole block of short rows that lie end to end.
#if defined(__AVX2__) && !defined(TINYENC_FLOAT64)
#define TINYENC_MAX_TRANSPOSED_WIDTH (n_lanes / 2)
inline void transpose(const float* rows, int width, int first, int count, Column* columns) {
  const auto transpose_by = [&](int n_runs) TINYENC_LAMBDA {
    const Index starts = for_each_lane<Index>([](int lane) { return lane; }) * u32(n_runs);
    for (int c = 0; c < count; ++c) {
      const Index places = starts + u32(first + c);
      for (int i = 0; i < block_size; i += n_lanes) {
        const float* runs = rows + i * n_runs;
        Real values = shuffle(load<Real>(runs), places);
        for (int run = 1; run < n_runs; ++run) {
          const Real later = shuffle(load<Real>(runs + run * n_lanes), places);
          values = select(signed_less(places, u32(run * n_lanes)), values, later);
        }
        store(columns[c].at + i, values);
      }
    }
  };
  // A table transposes its points again for each group of levels, so the usual width has a copy.
  if (width == 3) return transpose_by(3);
  transpose_by(width);
}
#elif defined(TINYENC_NEON)
#define TINYENC_MAX_TRANSPOSED_WIDTH 4
inline void transpose(const float* rows, int width, int first, int count, Column* columns) {
  // One load parts four rows into their columns.
  const auto transpose_by = [&](auto load_rows) TINYENC_LAMBDA {
    for (int i = 0; i < block_size; i += n_lanes) {
      const auto parted = load_rows(rows + i * width);
      int c = -first;
#pragma GCC unroll 4
      for (const Floats column : parted.val) {
        if (c >= 0 && c < count) store(columns[c].at + i, column);
        ++c;
      }
    }
  };
  if (width == 1 && count == 1) __builtin_memcpy(columns, rows, sizeof(Column));
  if (width == 2) transpose_by([](const float* from) { return vld2q_f32(from); });
  if (width == 3) transpose_by([](const float* from) { return vld3q_f32(from); });
  if (width == 4) transpose_by([](const float* from) { return vld4q_f32(from); });
}
#endif

/// Transposes columns of a view, and pads them with zeros.
inline void load_columns(const ConstView view, Block block, std::int64_t first, int count,
                         Column* columns) {
#ifdef TINYENC_MAX_TRANSPOSED_WIDTH
  if (view.dtype == DType::Float32 && block.count == block_size && view.feature_stride == 1 &&
      view.point_stride == view.n_features && view.n_features <= TINYENC_MAX_TRANSPOSED_WIDTH) {
    return transpose(element<float>(view, block.first, 0), view.n_features, first, count, columns);
  }
#endif
  with_type(view.dtype, [&]<class Stored>(Stored) {
    for (int c = 0; c < count; ++c) {
      const Stored* from = element<Stored>(view, block.first, first + c);
      for (int i = 0; i < block.count; ++i) columns[c].at[i] = widen(from[i * view.point_stride]);
      for (int i = block.count; i < block_size; ++i) columns[c].at[i] = 0;
    }
  });
}

inline void store_columns(const View view, Block block, std::int64_t first, int count,
                          const Column* columns) {
  with_type(view.dtype, [&]<class Stored>(Stored) {
    for (int i = 0; i < block.count; ++i) {
      Stored* to = element<Stored>(view, block.first + i, first);
      for (int c = 0; c < count; ++c) narrow(columns[c].at[i], to[c * view.feature_stride]);
    }
  });
}

inline void add_columns(const View view, Block block, std::int64_t first, int count,
                        const Column* columns) {
  for (int c = 0; c < count; ++c) {
    Scalar* to = element<Scalar>(view, block.first, first + c);
    for (int i = 0; i < block.count; ++i) to[i * view.point_stride] += columns[c].at[i];
  }
}

/// The inputs of a block, and their direction if there is one. A loop is `directed` if it takes the
/// derivative along a direction, which it does by computing with dual numbers.
template <int max_inputs>
struct Inputs {
  Column x[max_inputs], direction[max_inputs];

  void read(const Operands& operands, Block block, std::int64_t first, int count) {
    load_columns(operands.x, block, first, count, x);
    if (operands.x_direction.data)
      load_columns(operands.x_direction, block, first, count, direction);
  }

  template <bool directed>
  TINYENC_FN auto number(int k, int i) const {
    if constexpr (directed) {
      return math::Dual<Real>(load<Real>(x[k].at + i), load<Real>(direction[k].at + i));
    } else {
      return load<Real>(x[k].at + i);
    }
  }
};

template <bool directed>
using Number = typename math::Along<Real, directed>::Number;

}  // namespace tinyenc::cpu::TINYENC_CPU_PATH
