#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

namespace tinyenc {

/// The driver or NVRTC is missing, they do not match, or one of them failed.
struct CudaError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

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
