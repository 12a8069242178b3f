#include "cuda/launch/launcher.h"

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <unordered_map>

#include "cuda/common_gpus.h"
#include "cuda/jit/kernel_cache.h"
#include "platform/environment.h"

namespace tinyenc::cuda {
namespace {

constexpr int max_dynamic_shared_size = 8;         // an attribute of the driver's functions
constexpr LaunchAttribute early_start = {6, {1}};  // its "programmatic stream serialization"

struct LoadedKernel {
  void* function;
  /// Whether it may start while the kernel before it ends, since it waits for that one itself.
  bool starts_early;
};

/// TINYENC_CUDA_ARCH=75 runs the code of an older GPU on a newer one.
int architecture_for(const DeviceLimits& limits) {
  static const int forced = std::atoi(platform::variable("TINYENC_CUDA_ARCH").c_str());
  // Hopper's own instructions exist on no later GPU.
  if (forced == 90 && limits.architecture > 90) return 89;
  return forced > 0 ? std::min(forced, limits.architecture) : limits.architecture;
}

LoadedKernel loaded_kernel(const DeviceScope& device, const Kernel& kernel,
                           bool has_dynamic_shared) {
  static std::mutex mutex;
  static auto& loaded = *new std::unordered_map<std::string, LoadedKernel>;
  const std::string key = kernel.key().append(std::to_string(device.index()));
  std::unique_lock lock(mutex);
  if (const auto found = loaded.find(key); found != loaded.end()) return found->second;

  // Other threads keep launching meanwhile. At worst, two of them compile the same kernel.
  lock.unlock();
  const std::string name = kernel.name();
  const Toolchain toolchain = toolchain_for(device.limits());
  const std::string image = compile_cached(name, kernel.source(), toolchain);
  void* function = device->function(device->load_module(image.c_str()), name.c_str());
  if (has_dynamic_shared) {
    device->set_function_attribute(function, max_dynamic_shared_size, device.limits().shared_bytes);
  }
  // Earlier drivers cannot capture an early start in a CUDA graph.
  const bool starts_early =
      toolchain.target.architecture >= 90 && driver_version() >= Version{12, 3};
  lock.lock();
  return loaded.emplace(key, LoadedKernel{function, starts_early}).first->second;
}

}  // namespace

Toolchain toolchain_for(const DeviceLimits& limits) {
  Toolchain toolchain = choose_toolchain(architecture_for(limits), driver_version());
  toolchain.target.is_ptx = toolchain.target.architecture != limits.architecture;
  return toolchain;
}

DeviceLimits StreamLauncher::limits() const {
  const DeviceLimits limits = device_.limits();
  const int architecture = architecture_for(limits);
  if (architecture == limits.architecture) return limits;
  // A GPU that stands in for an older one takes the launch shapes that the older one would.
  DeviceLimits older = limits_of_common_gpu(architecture);
  older.shared_bytes = std::min(older.shared_bytes, limits.shared_bytes);
  return older;
}

void StreamLauncher::launch(const Kernel& kernel, const LaunchShape& shape, const void* argument) {
  const auto [function, starts_early] = loaded_kernel(device_, kernel, shape.shared_bytes > 0);
  const LaunchConfig config{.blocks = shape.blocks,
                            .threads = {static_cast<unsigned>(kernel.block_size), 1, 1},
                            .shared_bytes = shape.shared_bytes,
                            .stream = stream_,
                            .attributes = &early_start,
                            .n_attributes = starts_early};
  device_->launch(&config, function, &argument, nullptr);
}

}  // namespace tinyenc::cuda
