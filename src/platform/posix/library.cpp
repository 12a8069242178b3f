#include "platform/library.h"

#include <dlfcn.h>

namespace tinyenc::platform {

Library::Library(const std::filesystem::path& name) : handle_(dlopen(name.c_str(), RTLD_LAZY)) {
  if (!handle_) throw LibraryError(dlerror());
}

void* Library::address_of(const char* name) const { return dlsym(handle_, name); }

std::filesystem::path Library::file_of(const char* function) const {
  Dl_info place;
  return dladdr(address_of(function), &place) ? place.dli_fname : "";
}

const char* cuda_driver_name() { return "libcuda.so.1"; }

const char* nvml_name() { return "libnvidia-ml.so.1"; }

std::vector<std::string> nvrtc_names() {
  return {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so", "libnvrtc.so.11.2"};
}

std::string nvrtc_builtins_name(int major, int minor) {
  return "libnvrtc-builtins.so." + std::to_string(major) + "." + std::to_string(minor);
}

}  // namespace tinyenc::platform
