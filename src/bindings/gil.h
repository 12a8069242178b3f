// Working without the GIL, while Ctrl-C and the interpreter's exit keep their meaning.
#pragma once

#include <pybind11/pybind11.h>

#include "cpu/interruption.h"
#include "platform/process.h"

namespace tinyenc::bindings {

class ReleasedGil {
 public:
  ReleasedGil() : state_(PyEval_SaveThread()) {}
  ~ReleasedGil() noexcept(false) {
    // At exit, Python before 3.14 ends a daemon thread that asks for the GIL by unwinding its
    // stack, which would release Python's objects without the GIL. We park the thread, as 3.14
    // does.
    struct Parking {
      bool is_ending = true;
      ~Parking() {
        while (is_ending) std::this_thread::sleep_for(std::chrono::hours(1));
      }
    } parking;
    PyEval_RestoreThread(state_);
    parking.is_ending = false;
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
