// Arrays and options cross from Python as tuples of numbers, which `_core.pyi` spells out.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <tuple>

#include "bindings/gil.h"
#include "tinyenc/call.h"
#include "tinyenc/view.h"

namespace tinyenc::bindings {

using Address = std::uintptr_t;
using ViewTuple = std::tuple<Address, int, std::int64_t, std::int64_t, std::int64_t, std::int64_t>;
using CallTuple = std::tuple<int, Address, std::optional<float>, bool, int, int, float>;

template <class T = void>
T* pointer(Address address) {
  return reinterpret_cast<T*>(address);
}

inline View view_of(const ViewTuple& view) {
  const auto [address, dtype, n_points, n_features, point_stride, feature_stride] = view;
  return {pointer(address), static_cast<DType>(dtype), n_points, n_features, point_stride,
          feature_stride};
}

inline std::optional<View> view_of(const std::optional<ViewTuple>& view) {
  return view ? std::optional(view_of(*view)) : std::nullopt;
}

inline Call call_of(const CallTuple& call) {
  const auto [device, stream, max_level, deterministic, n_threads, network_dtype, loss_scale] =
      call;
  return {.device = device,
          .stream = pointer(stream),
          .max_level = max_level,
          .deterministic = deterministic,
          .n_threads = n_threads,
          .network_dtype = static_cast<DType>(network_dtype),
          .loss_scale = loss_scale};
}

}  // namespace tinyenc::bindings
