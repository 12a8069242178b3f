// How arrays cross into the library. Nothing here owns memory.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tinyenc {

enum class DType { Float16, BFloat16, Float32, Float64 };

[[gnu::always_inline]] constexpr std::size_t size_of(DType dtype) {
  return dtype == DType::Float64 ? 8 : dtype == DType::Float32 ? 4 : 2;
}

constexpr const char* name_of(DType dtype) {
  constexpr const char* names[] = {"float16", "bfloat16", "float32", "float64"};
  return names[static_cast<int>(dtype)];
}

/// A [points, features] matrix. Strides count elements and may be anything, so [features, points]
/// memory is the same view with a point stride of 1. `data` is aligned to its element.
template <class Void>
struct BasicView {
  Void* data = nullptr;
  DType dtype = DType::Float32;
  std::int64_t n_points = 0;
  std::int64_t n_features = 0;
  std::int64_t point_stride = n_features;
  std::int64_t feature_stride = 1;

  operator BasicView<const void>() const {
    return {data, dtype, n_points, n_features, point_stride, feature_stride};
  }
};

using View = BasicView<void>;
using ConstView = BasicView<const void>;

enum class GradientMode { Ignore, Overwrite, Accumulate };

/// The flat parameters, and where their gradient goes. Gradients are sums, so `gradient` holds
/// `size` values in the type of the inputs (float32 or float64) whatever `dtype` is.
struct Params {
  const void* values = nullptr;
  DType dtype = DType::Float32;
  std::uint64_t size = 0;
  void* gradient = nullptr;
  GradientMode mode = GradientMode::Ignore;
};

}  // namespace tinyenc
