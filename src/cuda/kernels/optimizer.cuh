// The pass of an optimizer stack. A thread takes `C::width` adjacent parameters: 4, or else 1.
#pragma once

#include "cuda/kernels/common.cuh"
#include "cuda/kernels/training_arguments.h"

namespace tinyenc::cuda {

/// A little more than the parameters that a large GPU works on at once.
inline constexpr i64 prefetch_distance = 3 << 18;

template <class Result, int width, class Lane>
TINYENC_FN Result from_lanes(Lane lane) {
  Result result;
  TINYENC_UNROLL
  for (int j = 0; j < width; ++j) result.at[j] = lane(j);
  return result;
}

/// The number type of one thread.
template <int width>
struct Floats {
  using Scalar = float;
  using Plain = Floats;
  using Index = u32;
  struct Mask {
    bool at[width];
  };

  float at[width];

  Floats() = default;
  TINYENC_FN Floats(float value) {
    TINYENC_UNROLL
    for (float& lane : at) lane = value;
  }

#define TINYENC_OPERATOR(Result, op)                                             \
  friend TINYENC_FN Result operator op(Floats a, Floats b) {                     \
    return from_lanes<Result, width>([&](int j) { return a.at[j] op b.at[j]; }); \
  }
  TINYENC_OPERATOR(Floats, +)
  TINYENC_OPERATOR(Floats, -)
  TINYENC_OPERATOR(Floats, *)
  TINYENC_OPERATOR(Mask, <)
  TINYENC_OPERATOR(Mask, >)
#undef TINYENC_OPERATOR

  friend TINYENC_FN Floats operator-(Floats a) {
    return from_lanes<Floats, width>([&](int j) { return -a.at[j]; });
  }
  friend TINYENC_FN Floats select(Mask mask, Floats a, Floats b) {
    return from_lanes<Floats, width>([&](int j) { return mask.at[j] ? a.at[j] : b.at[j]; });
  }
  friend TINYENC_FN Floats fma(Floats a, Floats b, Floats c) {
    return from_lanes<Floats, width>([&](int j) { return math::fma(a.at[j], b.at[j], c.at[j]); });
  }
  // These two are within two units in the last place. The exact ones branch to a slow routine for
  // zeros and tiny values, which are common in a table's moments.
  friend TINYENC_FN Floats operator/(Floats a, Floats b) {
    return from_lanes<Floats, width>([&](int j) { return __fdividef(a.at[j], b.at[j]); });
  }
  friend TINYENC_FN Floats sqrt(Floats a) {
    return from_lanes<Floats, width>([&](int j) {
      float root;
      asm("sqrt.approx.f32 %0, %1;" : "=f"(root) : "f"(a.at[j]));
      return root;
    });
  }
};

template <int width>
struct ThreadLanes {
  using Real = Floats<width>;
  using Raw = typename Pack<float, width>::Raw;

  /// Volatile loads stay together. The compiler would put off others to save registers, and a
  /// thread would then wait for memory several times.
  static TINYENC_FN Real load(const float* from) {
    Real values;
    if constexpr (width == 4) {
      asm volatile("ld.volatile.global.v4.f32 {%0, %1, %2, %3}, [%4];"
                   : "=f"(values.at[0]), "=f"(values.at[1]), "=f"(values.at[2]), "=f"(values.at[3])
                   : "l"(from)
                   : "memory");
    } else if constexpr (width == 2) {
      asm volatile("ld.volatile.global.v2.f32 {%0, %1}, [%2];"
                   : "=f"(values.at[0]), "=f"(values.at[1])
                   : "l"(from)
                   : "memory");
    } else {
      values.at[0] = *static_cast<const volatile float*>(from);
    }
    return values;
  }
  static TINYENC_FN void store(float* to, Real value) {
    *reinterpret_cast<Raw*>(to) = math::bit_cast<Raw>(value);
  }
  static TINYENC_FN void store_params(const math::Segment& segment, i64 i, Real value) {
    store(segment.params + i, value);
    if (!segment.half_params) return;
    from_lanes<Pack<unsigned short, width>, width>([&](int j) {
      return Half(value.at[j]).bits;
    }).store(segment.half_params + i);
  }
  static TINYENC_FN void set_flag(u32& flag) { flag = 1; }
  static TINYENC_FN bool is_zero(Real value) {
    u32 bits = 0;
    TINYENC_UNROLL
    for (const float lane : value.at) bits |= __float_as_uint(lane);
    return bits == 0;
  }
};

template <class C>
struct ConstantStack {
  using Kind = math::OptimizerKind;
  static TINYENC_FN Kind rule(const math::Segment&) { return Kind(C::rule); }
  static TINYENC_FN i64 index_in_moments(i64 i) {
    return C::interleaves_moments ? math::interleaved_index(i) : i;
  }
  static TINYENC_FN int n_wrappers(const math::Segment&) { return C::n_wrappers; }
  static TINYENC_FN Kind wrapper(const math::Segment&, int depth) {
    return Kind(C::wrappers >> depth * bits_per_wrapper & ((1 << bits_per_wrapper) - 1));
  }
};

template <class C>
TINYENC_FN void update_at(const math::Segment& segment, i64 i) {
  using Lanes = ThreadLanes<C::width>;
  if (i < segment.n_matrix_params) {
    math::update<Lanes, ConstantStack<C>>(segment, segment.for_matrices, i);
  } else {
    math::update<Lanes, ConstantStack<C>>(segment, segment.for_tables, i);
  }
}

template <class C>
TINYENC_FN void update_params(const UpdateArguments& arguments) {
  const auto& [segment, begin, end] = arguments;
  // The pass runs backwards. The scatter has just left the last levels' gradient in L2, and the
  // next step reads the first levels first.
  const i64 i = begin + (i64(gridDim.x - 1 - blockIdx.x) * C::block_size + threadIdx.x) * C::width;
  // A thread must see its gradient before it can ask for any state, so that wait is kept short.
  if (i >= begin + prefetch_distance) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(segment.gradient + i - prefetch_distance));
  }
  if (i < end) update_at<C>(segment, i);
}

}  // namespace tinyenc::cuda
