// Working without the GIL, while Ctrl-C and the interpreter's exit keep their meaning.
#pragma once

#include <pybind11/pybind11.h>

#include "cpu/interruption.h"
#include "platform/process.h"

namespace tinyenc::bindings {

/// At exit, Python before 3.14 ends a daemon thread that asks for the GIL by unwinding its stack,
/// which would release Python's objects and the GIL itself without holding it. If that happens
/// inside `ask`, this parks the thread, as 3.14 does. `ask` must use only Python's C API.
void parking_at_exit(auto ask) {
  struct Parking {
    bool is_ending = true;
    ~Parking() {
      while (is_ending) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  } parking;
  ask();
  parking.is_ending = false;
}

/// Owns the result of a call of Python's C API, or throws its error. Any Python code may give up
/// the GIL and ask for it again.
pybind11::object result_of(auto call) {
  PyObject* result = nullptr;
  parking_at_exit([&] { result = call(); });
  if (!result) throw pybind11::error_already_set();
  return pybind11::reinterpret_steal<pybind11::object>(result);
}

/// For the core's callbacks, which take the GIL.
inline pybind11::object call_back(const char* module, const char* function,
                                  const pybind11::tuple& arguments) {
  const auto owner = result_of([&] { return PyImport_ImportModule(module); });
  const auto found = result_of([&] { return PyObject_GetAttrString(owner.ptr(), function); });
  return result_of([&] { return PyObject_CallObject(found.ptr(), arguments.ptr()); });
}

class ReleasedGil {
 public:
  ReleasedGil() : state_(PyEval_SaveThread()) {}
  ~ReleasedGil() noexcept(false) {
    parking_at_exit([&] { PyEval_RestoreThread(state_); });
  }
  ReleasedGil(const ReleasedGil&) = delete;

 private:
  PyThreadState* state_;
};
using WithoutGil = pybind11::call_guard<ReleasedGil>;

/// The only thread that runs Python's signal handlers.
inline unsigned long main_thread = 0;

/// Lets the handlers of signals run during a long call on the CPU. If one raises, as that of Ctrl-C
/// does, the call stops and its exception goes on to the caller.
class SignalWatch {
 private:
  static bool a_handler_raises() {
    const pybind11::gil_scoped_acquire gil;
    return PyErr_CheckSignals() != 0;
  }

  cpu::Watch watch_{a_handler_raises};
  cpu::WatchScope scope_{PyThread_get_thread_ident() == main_thread ? &watch_ : nullptr};
};
using Interruptible = pybind11::call_guard<SignalWatch, ReleasedGil>;

inline void bind_signals() {
  main_thread = pybind11::module_::import("threading")
                    .attr("main_thread")()
                    .attr("ident")
                    .cast<unsigned long>();
  platform::after_each_fork([] { main_thread = PyThread_get_thread_ident(); });
  pybind11::register_local_exception_translator([](std::exception_ptr error) {
    try {
      std::rethrow_exception(error);
    } catch (const cpu::Interrupted&) {
      // The handler's exception is set already.
    }
  });
}

}  // namespace tinyenc::bindings
