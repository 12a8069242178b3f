// Sends the core's messages to Python's `logging`.
#pragma once

#include <atomic>

#include "bindings/gil.h"
#include "bindings/text.h"
#include "tinyenc/log.h"

namespace tinyenc::bindings {
namespace {

namespace py = pybind11;

std::atomic<bool> is_exiting = false;

void log_to_python(Severity severity, std::string_view message) {
  if (is_exiting) return;  // taking the GIL would hang or end this thread
  const py::gil_scoped_acquire gil;
  const int level = 10 * (static_cast<int>(severity) + 1);  // logging.DEBUG to logging.ERROR
  try {
    call_back("tinyenc._logging", "log", py::make_tuple(level, to_python(message)));
  } catch (py::error_already_set& error) {
    // Ctrl-C during a long call surfaces in the first Python code to run, which is this.
    if (error.matches(PyExc_KeyboardInterrupt)) return PyErr_SetInterrupt();
    error.discard_as_unraisable("logging for tinyenc");
  }
}

void bind_log() {
  set_log_callback(log_to_python);
  py::module_::import("atexit").attr("register")(py::cpp_function([] { is_exiting = true; }));
}

}  // namespace
}  // namespace tinyenc::bindings
