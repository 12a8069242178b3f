// How arrays are passed to the library. Nothing here owns memory.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tinyenc {

/// The floating-point type of an array's values.
enum class DType { Float16, BFloat16, Float32, Float64 };

/// The number of bytes in one value.
[[gnu::always_inline]] constexpr std::size_t size_of(DType dtype) {
  return dtype == DType::Float64 ? 8 : dtype == DType::Float32 ? 4 : 2;
}

/// The name of a type, such as "float32".
constexpr const char* name_of(DType dtype) {
  constexpr const char* names[] = {"float16", "bfloat16", "float32", "float64"};
  return names[static_cast<int>(dtype)];
}

/// A [points, features] matrix in the caller's memory. `View{data, DType::Float32, 100, 3}` is 100
/// contiguous points of 3 floats each.
///
/// Strides count values, not bytes, and may be anything. Memory that is laid out as
/// [features, points] is therefore the same view with a point stride of 1.
template <class Void>
struct BasicView {
  /// The address of the first value, which must be a multiple of the size of one.
  Void* data = nullptr;
  /// The type of the values.
  DType dtype = DType::Float32;
  /// The number of rows.
  std::int64_t n_points = 0;
  /// The number of columns.
  std::int64_t n_features = 0;
  /// The distance from a point to the next.
  std::int64_t point_stride = n_features;
  /// The distance from one feature of a point to its next.
  std::int64_t feature_stride = 1;

  /// A `View` can be passed wherever a `ConstView` is wanted.
  operator BasicView<const void>() const {
    return {data, dtype, n_points, n_features, point_stride, feature_stride};
  }
};

/// A matrix that a call writes.
using View = BasicView<void>;
/// A matrix that a call only reads.
using ConstView = BasicView<const void>;

/// What a call does with the gradient of the parameters: it does not compute it, replaces what the
/// array held, or adds to that.
enum class GradientMode { Ignore, Overwrite, Accumulate };

/// The flat parameters of a call, and where their gradient goes.
struct Params {
  /// The address of the contiguous parameters.
  const void* values = nullptr;
  /// The type of `values`.
  DType dtype = DType::Float32;
  /// The number of parameters, which must be the model's `n_params()`.
  std::uint64_t size = 0;
  /// Room for `size` values. A gradient is a sum over points, so it has the type of the inputs,
  /// float32 or float64, whatever `dtype` is.
  void* gradient = nullptr;
  /// Whether `backward` and `double_backward` compute the gradient, and how they store it.
  GradientMode mode = GradientMode::Ignore;
};

}  // namespace tinyenc
