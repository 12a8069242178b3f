// The arrays that a loop reads. Here, an array that is left out has null data.
#pragma once

#include "tinyenc/view.h"

namespace tinyenc {

struct Operands {
  ConstView x;
  ConstView x_direction;
  const void* params = nullptr;
  const void* params_direction = nullptr;  ///< for `gather` alone, and only with `x_direction`
  DType params_dtype = DType::Float32;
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

template <class Void>
BasicView<Void> columns(BasicView<Void> view, std::int64_t first, std::int64_t count) {
  if (view.data) {
    const auto offset =
        first * view.feature_stride * static_cast<std::int64_t>(size_of(view.dtype));
    view.data = const_cast<char*>(static_cast<const char*>(view.data)) + offset;
  }
  view.n_features = count;
  return view;
}

}  // namespace tinyenc
