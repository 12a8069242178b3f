// What this machine can compute on.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

namespace tinyenc {

/// Thrown when the NVIDIA driver or NVRTC is missing, when they do not match, or when one of them
/// fails. NVRTC is the library that compiles the GPU's kernels on their first use.
struct CudaError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The processor, as tinyenc uses it. A path is an instruction set, such as AVX2.
struct CpuInfo {
  std::string path;                ///< the instruction set in use
  std::vector<std::string> paths;  ///< all that this machine runs, fastest first
  int n_threads = 0;
};

/// One GPU, and the NVRTC that compiles its kernels. Sizes are in bytes.
struct GpuInfo {
  std::string name;
  int compute_capability = 0;  ///< 90 for sm_90
  std::uint64_t free_memory = 0;
  std::uint64_t total_memory = 0;
  std::uint64_t shared_memory = 0;  ///< the most that one block can have
  std::string problem = {};         ///< why this GPU cannot be used; empty when it can
  std::string nvrtc_version = {};   ///< this and the next two are empty if it has a problem
  std::string nvrtc_path = {};
  std::string target = {};  ///< "sm_90" for machine code, or "compute_90" for PTX
};

/// The driver, NVRTC and the GPUs of this machine.
struct CudaInfo {
  std::string driver_version;  ///< the newest CUDA that the driver runs; empty with no driver
  std::string nvrtc_version;   ///< that of the first usable GPU; empty if no NVRTC suits
  std::string cache_directory;
  std::string problem;  ///< why no GPU can be used; empty when at least one can
  std::vector<GpuInfo> gpus;
  std::string nvrtc_path = {};  ///< the file of `nvrtc_version`
};

/// Describes the processor.
CpuInfo cpu_info();
/// Describes the GPUs. It leaves no context on any, and reports a problem where others would throw.
CudaInfo cuda_info();

}  // namespace tinyenc
