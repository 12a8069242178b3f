// Chooses, among the installed copies of NVRTC, one that suits a GPU and its driver.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <vector>

#include "cuda/jit/nvrtc.h"

namespace tinyenc::cuda {

struct Toolchain {
  Nvrtc nvrtc;
  Target target;
};

/// Lets a front end name folders that the system's loader does not search. They are tried first.
void set_nvrtc_folders(std::function<std::vector<std::filesystem::path>()> list);

/// The first NVRTC that makes machine code for the architecture, or else the first that makes PTX
/// for an older one. With no `driver`, the code only has to compile. If none suits, the `CudaError`
/// gives the reason for each copy, and the command that installs a suitable one.
Toolchain choose_toolchain(int architecture, std::optional<Version> driver = {});

/// The choice for the most common case, which stands in where a machine has no GPU.
inline Nvrtc nvrtc_without_gpu() { return choose_toolchain(80).nvrtc; }

}  // namespace tinyenc::cuda
