// A config's errors are raised. Its warnings cross beside the result, for the caller to show.
#pragma once

#include <pybind11/stl.h>

#include "bindings/text.h"
#include "tinyenc/config.h"

namespace tinyenc::bindings {

template <class Result>
using Verdict = std::pair<Result, std::vector<Diagnostic>>;

}  // namespace tinyenc::bindings

template <>
struct pybind11::detail::type_caster<tinyenc::Diagnostic> {
  static constexpr auto name = const_name("Diagnostic");

  static handle cast(const tinyenc::Diagnostic& found, return_value_policy, handle) {
    using tinyenc::bindings::to_python;
    const char* severity = found.severity == tinyenc::Severity::Error ? "error" : "warning";
    const object type = module_::import("tinyenc.config._diagnostics").attr("Diagnostic");
    return type(severity, to_python(found.path), to_python(found.message)).release();
  }
};
