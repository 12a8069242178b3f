// Replacing files.
#pragma once

#include <pybind11/stl/filesystem.h>

#include "bindings/arguments.h"
#include "bindings/bindings.h"
#include "bindings/text.h"
#include "files/replacement.h"

namespace tinyenc::bindings {
namespace {

namespace fs = std::filesystem;
namespace py = pybind11;

/// The very string that Python gave, which `pathlib` would tidy.
py::object name_of(const fs::path& path) {
  const fs::path::string_type& native = path.native();
  const py::bytes bytes(reinterpret_cast<const char*>(native.data()),
                        native.size() * sizeof native[0]);
  return sizeof native[0] == 1 ? py::module_::import("os").attr("fsdecode")(bytes)
                               : bytes.attr("decode")("utf-16-le", "surrogatepass");
}

void translate(std::exception_ptr thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const fs::filesystem_error& error) {
    const std::error_code code = error.code();
    const std::error_condition condition = code.default_error_condition();
    const int number = condition.category() == std::generic_category() ? condition.value() : EIO;
    // The system's errors are worded as Python's `open` words them, whatever the C++ library.
    const bool is_ours = code.category().name() == std::string_view("tinyenc");
    const py::object message = is_ours || condition.category() != std::generic_category()
                                   ? to_python(code.message())
                                   : py::module_::import("os").attr("strerror")(number);
    PyErr_SetObject(PyExc_OSError, py::make_tuple(number, message, name_of(error.path1())).ptr());
  }
}

/// Python decides when the temporary files go, which its collector would do at any time.
struct OpenReplacement {
  std::optional<files::Replacement> files;
};

void bind_files(py::module_& module) {
  py::register_local_exception_translator(translate);
  module.def("open_for_reading", platform::open_for_reading, WithoutGil());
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
