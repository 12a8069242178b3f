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

struct GpuInfo {
  std::string name;
  int compute_capability = 0;  ///< 90 for sm_90
  std::uint64_t free_memory = 0;
  std::uint64_t total_memory = 0;
  std::uint64_t shared_memory = 0;  ///< the most that one block can have
};

struct CudaInfo {
  std::string driver_version;  ///< the newest CUDA that the driver runs; empty with no driver
  std::string nvrtc_version;   ///< empty with no NVRTC
  std::string cache_directory;
  std::string problem;  ///< why CUDA cannot be used; empty when it can
  std::vector<GpuInfo> gpus;
};

CpuInfo cpu_info();
CudaInfo cuda_info();

}  // namespace tinyenc
