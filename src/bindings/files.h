// Replacing files.
#pragma once

#include <pybind11/stl/filesystem.h>

#include "bindings/arguments.h"
#include "bindings/bindings.h"
#include "files/replacement.h"

namespace tinyenc::bindings {
namespace {

namespace fs = std::filesystem;
namespace py = pybind11;

void translate(std::exception_ptr thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const fs::filesystem_error& error) {
    const int number = error.code().default_error_condition().value();
    const py::object name =
        py::module_::import("os").attr("fsdecode")(py::bytes(error.path1().string()));
    PyErr_SetObject(PyExc_OSError, py::make_tuple(number, error.code().message(), name).ptr());
  }
}

/// Python decides when the temporary files go, which its collector would do at any time.
struct OpenReplacement {
  std::optional<files::Replacement> files;
};

void bind_files(py::module_& module) {
  py::register_local_exception_translator(translate);
  py::class_<OpenReplacement>(module, "Replacement")
      .def(py::init<>())
      .def(
          "open",
          [](OpenReplacement& self, const std::vector<fs::path>& paths) {
            self.files.emplace(paths);
            std::vector<fs::path> temporaries;
            for (std::size_t i = 0; i < paths.size(); ++i) {
              temporaries.push_back(self.files->temporary(i));
            }
            return temporaries;
          },
          WithoutGil())
      .def(
          "commit", [](OpenReplacement& self) { self.files.value().commit(); }, WithoutGil())
      .def("close", [](OpenReplacement& self) { self.files.reset(); }, WithoutGil());
}

}  // namespace
}  // namespace tinyenc::bindings
