// The CUDA driver, loaded at run time so that building and importing need none.
#pragma once

#include <array>
#include <cstddef>
#include <string>

#include "cuda/driver_functions.h"
#include "cuda/version.h"
#include "tinyenc/devices.h"

namespace tinyenc::cuda {

struct DeviceLimits {
  int architecture = 0;  ///< 90 for sm_90
  int n_multiprocessors = 0;
  int shared_bytes = 0;  ///< the most that one block can have
  int l2_bytes = 0;
};

struct LaunchShape {
  std::array<unsigned, 3> blocks = {1, 1, 1};
  unsigned shared_bytes = 0;
};

/// Each of these throws a `CudaError` that says what to do if there is no driver.
Version driver_version();
int device_count();

/// What the driver knows of a GPU. Asking leaves no context on it.
class Gpu {
 public:
  explicit Gpu(int index);

  std::string name() const;
  std::string uuid() const;
  DeviceLimits limits() const;
  std::size_t total_memory() const;
  /// This alone needs a context for a moment.
  std::size_t free_memory() const;
  /// Makes the primary context if there is none yet, and keeps it.
  void* retain_context() const;

 private:
  int handle_ = 0;
};

/// Makes a device's primary context, which PyTorch and the CUDA runtime use too, current while it
/// lives. The caller's thread may have another or none: autograd's threads start with none.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;

  int index() const { return index_; }
  const DeviceLimits& limits() const;
  const Driver* operator->() const;

  /// The graph that is capturing `stream`, or null.
  void* capturing_graph(void* stream) const;

 private:
  int index_;
  const struct Device& device_;
  bool was_pushed_;
};

enum class Resource { DeviceMemory, PinnedMemory, Event };

/// It ignores errors, since at exit the driver may have shut down already.
void release(int device, Resource kind, void* resource) noexcept;

}  // namespace tinyenc::cuda
