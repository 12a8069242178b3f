// The factory.
#include <cmath>

#include "bindings/bindings.h"
#include "bindings/verdict.h"
#include "config/factory.h"
#include "config/limits.h"
#include "config/model.h"

namespace tinyenc::bindings {
namespace {

namespace py = pybind11;
using config::Value;

/// Takes what `to_plain` gives, whose size and depth are within the limits.
Value to_value(py::handle data) {
  if (data.is_none()) return {};
  if (py::isinstance<py::bool_>(data)) return data.cast<bool>();
  if (py::isinstance<py::str>(data)) return from_python(data);
  if (py::isinstance<py::list>(data)) {
    Value array = Value::Type::Array;
    for (const py::handle item : data) array.push(to_value(item));
    return array;
  }
  if (py::isinstance<py::dict>(data)) {
    Value object = Value::Type::Object;
    for (const auto [key, item] : data.cast<py::dict>()) {
      object.add(from_python(key), to_value(item));
    }
    return object;
  }
  const double number = data.cast<double>();
  if (std::isfinite(number)) return {number, py::repr(data)};
  return {number, std::isnan(number) ? "NaN" : (number > 0 ? "infinity" : "-infinity")};
}

py::tuple build_encoding(py::handle n_input_dims, py::handle data, py::handle alignment,
                         bool strict, py::handle path) {
  return judged([&] {
    const Encoding encoding = EncodingDescription::wrap(config::describe_encoding(
        to_value(n_input_dims), to_value(data), to_value(alignment), strict, from_python(path)));
    return verdict(py::cast(Model(encoding)), encoding.warnings());
  });
}

py::tuple parse_encoding(std::int64_t n_input_dims, std::string_view json, std::int64_t alignment) {
  return judged([&] {
    const Encoding encoding(n_input_dims, json, {.alignment = alignment});
    return verdict(py::cast(Model(encoding)), encoding.warnings());
  });
}

py::tuple build_model(py::handle n_input_dims, py::handle n_output_dims, py::handle data,
                      bool strict) {
  return judged([&] {
    const Model model = ModelDescription::wrap(config::describe_model(
        to_value(n_input_dims), to_value(n_output_dims), to_value(data), strict));
    return verdict(py::cast(model), model.warnings());
  });
}

py::tuple parse_model(std::int64_t n_input_dims, std::int64_t n_output_dims,
                      std::string_view json) {
  return judged([&] {
    const Model model(n_input_dims, n_output_dims, json);
    return verdict(py::cast(model), model.warnings());
  });
}

py::tuple canonicalize(std::string_view family, py::handle data, bool strict, py::handle path) {
  return judged([&] {
    const auto canonical = config::canonicalize(family, to_value(data), strict, from_python(path));
    return verdict(py::str(canonical.json), canonical.warnings);
  });
}

}  // namespace

void bind_config(py::module_& module) {
  module.attr("MAX_CONFIG_BYTES") = config::max_bytes;
  module.attr("MAX_CONFIG_VALUES") = config::max_values;
  module.attr("MAX_CONFIG_DEPTH") = config::max_depth;
  module.attr("MAX_INPUTS") = config::max_inputs;
  module.def("build_encoding", build_encoding);
  module.def("parse_encoding", parse_encoding);
  module.def("build_model", build_model);
  module.def("parse_model", parse_model);
  module.def("canonicalize", canonicalize);
  module.def("implied_input_dims", [](py::handle data, int guess) {
    return config::implied_input_dims(to_value(data), guess);
  });
  module.def("describe_family",
             [](std::string_view family) { return config::describe_family(family).json(); });
}

}  // namespace tinyenc::bindings
