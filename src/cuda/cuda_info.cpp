// Lists the GPUs without leaving a context on any, since one takes hundreds of MiB of its memory.
#include <algorithm>

#include "cuda/driver.h"
#include "cuda/jit/kernel_cache.h"
#include "cuda/launch/launcher.h"
#include "platform/environment.h"
#include "platform/library.h"

namespace tinyenc {
namespace {

std::optional<std::uint64_t> free_memory_by_nvml(const std::string& uuid) try {
  struct Memory {
    unsigned long long total, free, used;
  };
  const platform::Library nvml(platform::nvml_name());
  auto* const start = nvml.find<int()>("nvmlInit_v2");
  auto* const stop = nvml.find<int()>("nvmlShutdown");
  auto* const find_gpu = nvml.find<int(const char*, void**)>("nvmlDeviceGetHandleByUUID");
  auto* const get_memory = nvml.find<int(void*, Memory*)>("nvmlDeviceGetMemoryInfo");
  if (!start || !stop || !find_gpu || !get_memory || start() != 0) return std::nullopt;

  // The two libraries number GPUs differently. A partition of a GPU has the second prefix.
  std::optional<std::uint64_t> free;
  for (const char* prefix : {"GPU-", "MIG-"}) {
    void* gpu = nullptr;
    Memory memory = {};
    if (!free && find_gpu((prefix + uuid).c_str(), &gpu) == 0 && get_memory(gpu, &memory) == 0) {
      free = memory.free;
    }
  }
  stop();
  return free;
} catch (const platform::LibraryError&) {
  return std::nullopt;
}

/// Runs a step, and keeps the first failure.
void attempt(std::string& problem, auto step) {
  try {
    step();
  } catch (const CudaError& error) {
    if (problem.empty()) problem = error.what();
  }
}

GpuInfo gpu_info(int index) {
  GpuInfo info;
  attempt(info.problem, [&] {
    const cuda::Gpu gpu(index);
    const cuda::DeviceLimits limits = gpu.limits();
    info.name = gpu.name();
    info.compute_capability = limits.architecture;
    info.shared_memory = limits.shared_bytes;
    info.total_memory = gpu.total_memory();
    // Jetsons and some containers have no NVML.
    const auto free = free_memory_by_nvml(gpu.uuid());
    info.free_memory = std::min(free ? *free : gpu.free_memory(), info.total_memory);

    const cuda::Toolchain toolchain = cuda::toolchain_for(limits);
    info.nvrtc_version = toolchain.nvrtc.version().text();
    info.nvrtc_path = platform::text_of(toolchain.nvrtc.file());
    info.target = toolchain.target.name();
  });
  return info;
}

}  // namespace

CudaInfo cuda_info() {
  CudaInfo info;
  info.cache_directory = platform::text_of(cuda::cache_directory());
  attempt(info.problem, [&] {
    info.driver_version = cuda::driver_version().text();
    for (int index = 0; index < cuda::device_count(); ++index) info.gpus.push_back(gpu_info(index));
    if (info.gpus.empty()) throw CudaError("the NVIDIA driver finds no GPU");
  });

  const auto usable = std::ranges::find(info.gpus, "", &GpuInfo::problem);
  if (usable != info.gpus.end()) {
    info.nvrtc_version = usable->nvrtc_version;
    info.nvrtc_path = usable->nvrtc_path;
  } else if (!info.gpus.empty()) {
    info.problem = info.gpus.front().problem;
  } else {
    attempt(info.problem, [&] {
      const cuda::Nvrtc nvrtc = cuda::nvrtc_without_gpu();
      info.nvrtc_version = nvrtc.version().text();
      info.nvrtc_path = platform::text_of(nvrtc.file());
    });
  }
  return info;
}

}  // namespace tinyenc
