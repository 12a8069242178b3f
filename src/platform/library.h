// Shared libraries that are loaded at run time, and what NVIDIA's are called on this system.
#pragma once

#include <filesystem>
#include <stdexcept>
#include <string>
#include <vector>

namespace tinyenc::platform {

/// Its text is the loader's reason.
struct LibraryError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A handle to a library, which stays loaded until the process ends.
class Library {
 public:
  /// A bare file name is looked for wherever the system looks. Throws `LibraryError`.
  explicit Library(const std::filesystem::path& name);

  /// Null if the library has no such function.
  template <class Signature>
  Signature* find(const char* name) const {
    return reinterpret_cast<Signature*>(address_of(name));
  }
  /// The file that holds a function of this library.
  std::filesystem::path file_of(const char* function) const;

 private:
  void* address_of(const char* name) const;

  void* handle_;
};

#ifdef __APPLE__
inline constexpr bool is_macos = true;
#else
inline constexpr bool is_macos = false;
#endif

const char* cuda_driver_name();
/// NVML comes with the driver, and describes a GPU without making a context on it.
const char* nvml_name();
/// The newest comes first.
std::vector<std::string> nvrtc_names();
/// The second library of an NVRTC, which lies beside the first.
std::string nvrtc_builtins_name(int major, int minor);

}  // namespace tinyenc::platform
