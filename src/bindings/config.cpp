// The factory.
#include <pybind11/stl.h>

#include "bindings/bindings.h"
#include "bindings/verdict.h"
#include "config/factory.h"
#include "config/limits.h"
#include "config/survey.h"

namespace tinyenc::bindings {
namespace {

namespace py = pybind11;
using config::Value;

/// Takes what `to_plain` gives, whose size and depth are within the limits.
Value to_value(py::handle data) {
  return config::parse_json(py::module_::import("json").attr("dumps")(data).cast<std::string>(),
                            "");
}

void translate(std::exception_ptr thrown) try {
  std::rethrow_exception(thrown);
} catch (const ConfigError& error) {
  const py::object type = py::module_::import("tinyenc.config._diagnostics").attr("ConfigError");
  PyErr_SetObject(type.ptr(), type(to_python(error.what()), error.diagnostics()).ptr());
}

Verdict<Model> build_encoding(py::handle n_input_dims, py::handle data, py::handle alignment,
                              bool strict, py::handle path) {
  const Model model(config::build_encoding(to_value(n_input_dims), to_value(data),
                                           to_value(alignment), strict, from_python(path)));
  return {model, model.warnings()};
}

Verdict<Model> build_model(py::handle n_input_dims, py::handle n_output_dims, py::handle data,
                           bool strict) {
  const Model model =
      config::build_model(to_value(n_input_dims), to_value(n_output_dims), to_value(data), strict);
  return {model, model.warnings()};
}

Model parse_encoding(std::int64_t n_input_dims, std::string_view json, std::int64_t alignment) {
  return Model(Encoding(n_input_dims, json, {.alignment = alignment}));
}

Model parse_model(std::int64_t n_input_dims, std::int64_t n_output_dims, std::string_view json) {
  return {n_input_dims, n_output_dims, json};
}

Verdict<std::string> canonicalize(std::string_view family, py::handle data, bool strict,
                                  py::handle path) {
  const auto canonical = config::canonicalize(family, to_value(data), strict, from_python(path));
  return {canonical.json, canonical.warnings};
}

/// Gives the text as Python's `json` reads it.
py::object plain_json(std::string_view json) {
  return to_python(config::parse_json(json, "").json());
}

void bind_survey(py::module_& module) {
  using config::LevelNote, config::Survey;
  py::class_<LevelNote>(module, "LevelNote")
      .def_readonly("table", &LevelNote::table)
      .def_readonly("has_given_scale", &LevelNote::has_given_scale)
      .def_readonly("other_scale", &LevelNote::other_scale)
      .def_readonly("other_extra_params", &LevelNote::other_extra_params)
      .def_readonly("has_other_indexing", &LevelNote::has_other_indexing)
      .def_readonly("given_legacy_indexing", &LevelNote::given_legacy_indexing);
  py::class_<Survey>(module, "Survey")
      .def_readonly("levels", &Survey::levels)
      .def_readonly("has_domain", &Survey::has_domain)
      .def_readonly("n_dropped_parts", &Survey::n_dropped_parts)
      .def_readonly("keys_of_our_own", &Survey::keys_of_our_own);
  module.def("survey", [](int n_inputs, py::handle encoding, py::handle network) {
    return config::survey(n_inputs, to_value(encoding), to_value(network));
  });
  module.def("revised", [](const Model& model, std::map<int, float> scales, std::set<int> legacy) {
    return Model(config::revised(model.encoding(), {scales, legacy}));
  });
}

}  // namespace

void bind_config(py::module_& module) {
  module.attr("MAX_CONFIG_BYTES") = config::max_bytes;
  module.attr("MAX_CONFIG_VALUES") = config::max_values;
  module.attr("MAX_CONFIG_DEPTH") = config::max_depth;
  module.attr("MAX_INPUTS") = config::max_inputs;
  py::register_local_exception_translator(translate);
  bind_survey(module);
  module.def("plain_json", plain_json);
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
