#pragma once

#include <dlfcn.h>

#include <string>

#include "tinyenc/devices.h"

namespace tinyenc::cuda {

/// A function of a library that was loaded at run time.
template <class Signature>
Signature* find_function(void* library, const char* name, const char* remedy) {
  void* address = dlsym(library, name);
  if (!address) throw CudaError(std::string(name) + " is missing: " + remedy);
  return reinterpret_cast<Signature*>(address);
}

/// Versions are 1000 * major + 10 * minor, as the driver counts them.
inline std::string version_text(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

}  // namespace tinyenc::cuda
