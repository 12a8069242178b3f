// Stored types, wide accesses, and the forms in which constants arrive.
#pragma once

#include "all_maths.h"
#include "cuda/kernels/arguments.h"

namespace tinyenc::cuda {

using math::i64;
using math::u32;
using math::u64;

inline constexpr int warp_size = 32;
inline constexpr u32 whole_warp = ~0u;

TINYENC_FN constexpr int smaller(int a, int b) { return a < b ? a : b; }
TINYENC_FN int lane_index() { return threadIdx.x % warp_size; }

/// The shuffle tells the compiler that all lanes agree.
TINYENC_FN int warp_index() { return __shfl_sync(whole_warp, threadIdx.x / warp_size, 0); }

TINYENC_FN u32 shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

/// Every kernel begins with this. From sm_90 on, a kernel is launched before the one ahead of it on
/// the stream has quite ended, which saves a microsecond or two.
TINYENC_FN void wait_for_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// What a kernel's entry function takes.
template <class Argument>
Argument argument_of(void (*entry)(const Argument&));

template <class... Items>
struct List {};

struct NoCoefficients {
  static TINYENC_FN const float* values() { return nullptr; }
};

template <class>
inline constexpr bool are_coefficients = true;
template <>
inline constexpr bool are_coefficients<NoCoefficients> = false;

/// An encoding's maths with its settings, as the words of the struct, and its place in a launch.
/// A table has one group and no steps.
template <class Math_, class Map_, class Coefficients, int first_input_, int first_output_,
          int n_groups_, int group_inputs_, int n_steps_, int step_width_, u32... words>
struct Leaf {
  using Math = Math_;
  using Map = Map_;
  static constexpr int first_input = first_input_, first_output = first_output_,
                       n_groups = n_groups_, group_inputs = group_inputs_, n_steps = n_steps_,
                       step_width = step_width_;
  static constexpr bool has_coefficients = are_coefficients<Coefficients>;
  static constexpr bool is_mapped = Map::capacity > 0;
  /// The columns of a point that it reads.
  static constexpr int n_columns = is_mapped ? Map::capacity : n_groups * group_inputs;

  struct alignas(Math) PackedMath {
    u32 at[sizeof...(words)];
  };
  static TINYENC_FN Math math() {
    return math::with_coefficients(math::bit_cast<Math>(PackedMath{{words...}}),
                                   Coefficients::values());
  }
  static TINYENC_FN int column(int k) { return is_mapped ? Map().column(k) : first_input + k; }
};

/// All the inputs of a leaf at one point.
template <class Leaf, class Number>
struct LeafInputs {
  Number columns[Leaf::n_columns], at[Leaf::n_columns];

  template <class ReadColumn>
  TINYENC_FN explicit LeafInputs(ReadColumn read) {
    TINYENC_UNROLL
    for (int k = 0; k < Leaf::n_columns; ++k) at[k] = columns[k] = read(Leaf::column(k));
    typename Leaf::Map().apply(at);
  }

  /// Turns their gradient into that of the leaf's columns.
  TINYENC_FN void pull_back(Number* gradient) const {
    typename Leaf::Map().pull_back(columns, gradient);
  }

  // These two choose among registers, where an index would put the arrays in memory.

  TINYENC_FN void copy_group(int group, Number* x) const {
    TINYENC_UNROLL
    for (int i = 0; i < Leaf::n_groups * Leaf::group_inputs; ++i) {
      if (i < Leaf::group_inputs || i / Leaf::group_inputs == group)
        x[i % Leaf::group_inputs] = at[i];
    }
  }

  static TINYENC_FN void place_group(int group, const Number* own, Number* all) {
    TINYENC_UNROLL
    for (int i = 0; i < Leaf::n_groups * Leaf::group_inputs; ++i) {
      if (i / Leaf::group_inputs == group) all[i] = own[i % Leaf::group_inputs];
    }
  }
};

struct Half {
  unsigned short bits;

  Half() = default;
  TINYENC_FN explicit Half(float x) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x)); }
  TINYENC_FN operator float() const {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
  }
};

struct BFloat {
  unsigned short bits;

  BFloat() = default;
  TINYENC_FN explicit BFloat(float x) {
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
#else
    const u32 all = __float_as_uint(x);
    bits = x != x ? 0x7fc0 : (all + 0x7fff + (all >> 16 & 1)) >> 16;
#endif
  }
  TINYENC_FN operator float() const { return __uint_as_float(u32(bits) << 16); }
};

template <int index, class First, class... Rest>
struct Choose : Choose<index - 1, Rest...> {};
template <class First, class... Rest>
struct Choose<0, First, Rest...> {
  using Type = First;
};

/// The type of a `DType`.
template <int dtype>
using TypeOf = typename Choose<dtype, Half, BFloat, float, double>::Type;

/// `count` adjacent values that move in one access, as the built-in type of their size.
template <class T, int count>
struct Pack {
  static constexpr int n_bytes = count * sizeof(T);
  using Raw = typename Choose<(n_bytes >= 4) + (n_bytes >= 8) + (n_bytes >= 16), unsigned short,
                              u32, uint2, uint4>::Type;
  static_assert(sizeof(Raw) == n_bytes);

  T at[count];

  /// From memory that no one writes meanwhile.
  static TINYENC_FN Pack load(const T* from) {
    return math::bit_cast<Pack>(__ldg(reinterpret_cast<const Raw*>(from)));
  }
  TINYENC_FN void store(T* to) const { *reinterpret_cast<Raw*>(to) = math::bit_cast<Raw>(*this); }
};

template <class T>
TINYENC_FN T* element(const Matrix& matrix, i64 point, i64 column) {
  return static_cast<T*>(matrix.data) + point * matrix.point_stride +
         column * matrix.feature_stride;
}

/// Fills the array `at` of a struct, `width` values at a time if 16 bytes hold that many.
template <class Values, int width, class T>
TINYENC_FN Values read_values(const T* from, i64 stride) {
  constexpr int step = smaller(width, 16 / sizeof(T));
  Values values;
  TINYENC_UNROLL
  for (int i = 0; i < sizeof values / sizeof values.at[0]; i += step) {
    const auto pack = Pack<T, step>::load(from + i * (step > 1 ? 1 : stride));
    TINYENC_UNROLL
    for (int j = 0; j < step; ++j) values.at[i + j] = pack.at[j];
  }
  return values;
}

/// Adds to global memory the sum of a value over the `lanes` that share a point.
template <int lanes, class Real>
TINYENC_FN void add_for_lanes(Real* to, Real sum, bool has_point) {
  TINYENC_UNROLL
  for (int step = 1; step < lanes; step *= 2) sum += __shfl_xor_sync(whole_warp, sum, step);
  if (has_point && threadIdx.x % lanes == 0 && sum != 0) atomicAdd(to, sum);
}

/// Adds to global memory, in one request where the GPU can.
template <int count, bool aligned, class Real>
TINYENC_FN void add_atomically(Real* to, const Real* values) {
#if __CUDA_ARCH__ >= 900
  if constexpr (aligned && sizeof(Real) == 4 && count == 2) {
    asm volatile("red.global.add.v2.f32 [%0], {%1, %2};" ::"l"(to), "f"(values[0]), "f"(values[1]));
    return;
  } else if constexpr (aligned && sizeof(Real) == 4 && count == 4) {
    asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(to), "f"(values[0]),
                 "f"(values[1]), "f"(values[2]), "f"(values[3]));
    return;
  }
#endif
  TINYENC_UNROLL
  for (int i = 0; i < count; ++i) atomicAdd(to + i, values[i]);
}

/// The types of a kernel with the constants C.
template <class C>
struct Types {
  using Real = TypeOf<C::input_type>;
  using Output = TypeOf<C::output_type>;
  using Along = math::Along<Real, C::directed != 0>;
  using Number = typename Along::Number;

  static TINYENC_FN Number input(const Matrix& x, const Matrix& direction, i64 point, int k) {
    return Along::make(__ldg(element<Real>(x, point, k)),
                       C::directed ? __ldg(element<Real>(direction, point, k)) : Real(0));
  }
};

}  // namespace tinyenc::cuda
