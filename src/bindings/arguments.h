// Turns the records of `tinyenc/_records.py` into the core's own structs, field by field.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <tuple>

#include "bindings/gil.h"
#include "tinyenc/encoding.h"

namespace tinyenc::bindings {

using Address = std::uintptr_t;

template <class T = void>
T* pointer(Address address) {
  return reinterpret_cast<T*>(address);
}

inline View view_of(Address address, int dtype, std::int64_t n_points, std::int64_t n_features,
                    std::int64_t point_stride, std::int64_t feature_stride) {
  return {pointer(address), DType(dtype), n_points, n_features, point_stride, feature_stride};
}

inline Params params_of(Address address, int dtype, std::uint64_t size, Address gradient,
                        bool accumulate) {
  const GradientMode mode = accumulate ? GradientMode::Accumulate : GradientMode::Overwrite;
  return {pointer(address), DType(dtype), size, pointer(gradient),
          gradient ? mode : GradientMode::Ignore};
}

inline Direction direction_of(std::optional<View> x, Address params, std::optional<View> dy) {
  return {x, pointer(params), dy};
}

inline Call call_of(int device, Address stream, std::optional<float> max_level, bool deterministic,
                    int n_threads, int network_dtype, float loss_scale) {
  return {.device = device,
          .stream = pointer(stream),
          .max_level = max_level,
          .deterministic = deterministic,
          .n_threads = n_threads,
          .network_dtype = DType(network_dtype),
          .loss_scale = loss_scale};
}

template <class T>
T field(pybind11::handle record, const char* name) {
  return record.attr(name).cast<T>();
}

/// Reads a named tuple as the arguments of `make`. Reading it by name would slow every call.
template <auto make>
struct RecordCaster;

template <class Struct, class... Fields, Struct (*make)(Fields...)>
struct RecordCaster<make> {
  bool load(pybind11::handle record, bool convert) {
    pybind11::detail::make_caster<std::tuple<Fields...>> fields;
    if (!fields.load(record, convert)) return false;
    value_ = std::apply(make, std::tuple<Fields...>(std::move(fields)));
    return true;
  }

  static constexpr auto name = pybind11::detail::const_name("tuple");
  template <class>
  using cast_op_type = Struct;
  operator Struct() const { return value_; }

 private:
  Struct value_;
};

}  // namespace tinyenc::bindings

namespace pybind11::detail {

template <>
struct type_caster<tinyenc::View> : tinyenc::bindings::RecordCaster<tinyenc::bindings::view_of> {};
template <>
struct type_caster<tinyenc::Params>
    : tinyenc::bindings::RecordCaster<tinyenc::bindings::params_of> {};
template <>
struct type_caster<tinyenc::Call> : tinyenc::bindings::RecordCaster<tinyenc::bindings::call_of> {};
template <>
struct type_caster<tinyenc::Direction>
    : tinyenc::bindings::RecordCaster<tinyenc::bindings::direction_of> {};

}  // namespace pybind11::detail
