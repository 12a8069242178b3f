// MinGW's own `fma` and `fmaf` round more than once, which can move a point into another cell on a
// processor without that instruction. These take their place, and call those of Windows itself.
#ifdef __MINGW32__

#include "platform/library.h"

namespace {

template <class Real>
auto* from_windows(const char* name) {
  return tinyenc::platform::Library("ucrtbase.dll").find<Real(Real, Real, Real)>(name);
}

}  // namespace

extern "C" float fmaf(float a, float b, float c) {
  static auto* const exact = from_windows<float>("fmaf");
  return exact(a, b, c);
}

extern "C" double fma(double a, double b, double c) {
  static auto* const exact = from_windows<double>("fma");
  return exact(a, b, c);
}

#endif
