// How a thread rounds, and whether it flushes denormal numbers to zero.
#pragma once

#ifdef __x86_64__
#include <xmmintrin.h>
#else
#include <cfenv>
#endif

namespace tinyenc::platform {

/// The setting of the thread that constructs it, which another thread can adopt.
class Rounding {
#ifdef __x86_64__
  // Not every C library for Windows keeps the flushing of denormals in `std::fenv_t`.
 public:
  void adopt() const { _mm_setcsr(control_); }

 private:
  unsigned control_ = _mm_getcsr();
#else
 public:
  Rounding() { std::fegetenv(&environment_); }
  void adopt() const { std::fesetenv(&environment_); }

 private:
  std::fenv_t environment_;
#endif
};

}  // namespace tinyenc::platform
