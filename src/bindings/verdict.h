// A config's problems cross as data, and Python raises or warns.
#pragma once

#include "bindings/text.h"
#include "tinyenc/config.h"

namespace tinyenc::bindings {

namespace py = pybind11;

inline py::tuple verdict(py::object result, const std::vector<Diagnostic>& diagnostics) {
  py::list rows;
  for (const auto& [severity, path, message] : diagnostics) {
    rows.append(py::make_tuple(severity == Severity::Error ? "error" : "warning", to_python(path),
                               to_python(message)));
  }
  return py::make_tuple(result, rows);
}

template <class Judge>
py::tuple judged(Judge judge) {
  try {
    return judge();
  } catch (const ConfigError& error) {
    return verdict(py::none(), error.diagnostics());
  }
}

}  // namespace tinyenc::bindings
