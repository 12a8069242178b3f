// The arrays that a loop reads. Here, an array that is left out has null data.
#pragma once

#include "tinyenc/view.h"

namespace tinyenc {

/// An array and its derivative along the call's direction. A part that is left out has null data.
template <class AnyView>
struct WithTangent {
  AnyView value = {}, tangent = {};
};

/// Whether a batch's consecutive points lie close together, as they do along rays.
enum class PointOrder : std::uint32_t { Unknown, Coherent, Scattered };

/// What a caller with many like batches knows of their order. A wrong hint costs only time.
struct OrderHint {
  PointOrder expected = PointOrder::Unknown;
  std::uint32_t* found = nullptr;  ///< null, or host memory where a GPU notes this batch's order
};

struct Operands {
  ConstView x;
  ConstView x_direction;
  const void* params = nullptr;
  const void* params_direction = nullptr;  ///< `gather` takes it only with `x_direction`
  DType params_dtype = DType::Float32;
  ConstView dy_direction = {};          ///< for `scatter` alone, and only with `x_direction`
  const void* sorted_points = nullptr;  ///< from `Backend::sort_points`
  OrderHint order = {};
};

/// The parts of a Sum or a Product, as contiguous [part, point, feature] arrays.
struct Parts {
  bool is_product = false;
  int n_parts = 0;
  DType dtype = DType::Float32;
  const void* values = nullptr;
  const void* tangents = nullptr;  ///< asks for the derivative of the result
  int skipped = -1;                ///< a part to leave out
  ConstView factor = {};           ///< multiplies the result
};

/// The address `count` values on. Null stays null.
inline void* offset_by(const void* data, std::int64_t count, DType dtype) {
  const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(data);
  return data ? reinterpret_cast<void*>(address + count * size_of(dtype)) : nullptr;
}

template <class Void>
BasicView<Void> columns(BasicView<Void> view, std::int64_t first, std::int64_t count) {
  view.data = offset_by(view.data, first * view.feature_stride, view.dtype);
  view.n_features = count;
  return view;
}

template <class Void>
BasicView<Void> rows(BasicView<Void> view, std::int64_t first, std::int64_t count) {
  view.data = offset_by(view.data, first * view.point_stride, view.dtype);
  view.n_points = count;
  return view;
}

template <class Void>
BasicView<Void> transposed(BasicView<Void> view) {
  return {view.data,     view.dtype,          view.n_features,
          view.n_points, view.feature_stride, view.point_stride};
}

/// The first row, `count` times over.
template <class Void>
BasicView<Void> repeated(BasicView<Void> view, std::int64_t count) {
  return {view.data, view.dtype, count, view.n_features, 0, view.feature_stride};
}

}  // namespace tinyenc
