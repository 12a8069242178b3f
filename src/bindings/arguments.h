// Arrays and options cross from Python as tuples of numbers, which `_core.pyi` spells out.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <tuple>

#include "tinyenc/call.h"
#include "tinyenc/view.h"

namespace tinyenc::bindings {

using Address = std::uintptr_t;
using ViewTuple = std::tuple<Address, int, std::int64_t, std::int64_t, std::int64_t, std::int64_t>;
using CallTuple = std::tuple<int, Address, Address, std::size_t, std::optional<float>, bool, int>;

/// At exit, Python ends a daemon thread that asks for the GIL by unwinding its stack, which
/// pybind11's own guard, being noexcept, would turn into an abort.
class ReleasedGil {
 public:
  ReleasedGil() : state_(PyEval_SaveThread()) {}
  ~ReleasedGil() noexcept(false) { PyEval_RestoreThread(state_); }
  ReleasedGil(const ReleasedGil&) = delete;

 private:
  PyThreadState* state_;
};
using WithoutGil = pybind11::call_guard<ReleasedGil>;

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
  const auto [device, stream, workspace, workspace_size, max_level, deterministic, n_threads] =
      call;
  return {device,    pointer(stream), {pointer<std::byte>(workspace), workspace_size},
          max_level, deterministic,   n_threads};
}

}  // namespace tinyenc::bindings
