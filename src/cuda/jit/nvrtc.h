// NVRTC, loaded at run time. It needs no GPU.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace tinyenc::cuda {

/// Gives the path of an NVRTC that the system's loader would not find, or an empty string.
void set_nvrtc_finder(std::function<std::string()> find);

/// Each of these throws a `CudaError` that says what to install if there is no NVRTC.
int nvrtc_version();
std::vector<int> nvrtc_architectures();

struct Target {
  int architecture;
  bool is_ptx;  ///< for the driver to finish, when the GPU's own architecture is not the one

  std::string name() const { return (is_ptx ? "compute_" : "sm_") + std::to_string(architecture); }
};

/// The code to make for a GPU, out of the `supported` architectures, in ascending order. Throws a
/// `CudaError` that says what to install if NVRTC, the driver and the GPU do not go together.
Target choose_target(int architecture, int driver, int nvrtc, const std::vector<int>& supported);

std::vector<std::string> compile_options(const Target& target);

/// `source` may include the embedded files.
std::string compile(const std::string& source, const Target& target);

}  // namespace tinyenc::cuda
