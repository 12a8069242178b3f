// The CUDA driver, loaded at run time so that building and importing need none.
#pragma once

#include <array>
#include <cstddef>
#include <string>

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

  /// Loads machine code or PTX for good, and returns the kernel of that name.
  void* load_kernel(const std::string& image, const char* name, bool has_dynamic_shared) const;
  void launch(void* kernel, const LaunchShape& shape, int block_size, void* stream,
              const void* argument) const;
  void clear(void* memory, std::size_t n_bytes, void* stream) const;
  /// Either side may be host memory.
  void copy(void* to, const void* from, std::size_t n_bytes, void* stream) const;
  void wait_for_stream(void* stream) const;

  /// What these three make is the caller's to `release`.
  void* allocate(std::size_t n_bytes) const;
  void* allocate_pinned(std::size_t n_bytes) const;
  void* create_event() const;
  void record_event(void* event, void* stream) const;
  void wait_for_event(void* event) const;

  /// The graph that is capturing `stream`, or null.
  void* capturing_graph(void* stream) const;
  /// Calls `notify` once the graph and all its instances are destroyed and have ended. That happens
  /// on a thread of the driver's, where CUDA may not be used.
  void when_destroyed(void* graph, void* argument, void (*notify)(void*)) const;

 private:
  int index_;
  const struct Device& device_;
  bool was_pushed_;
};

enum class Resource { DeviceMemory, PinnedMemory, Event };

/// It ignores errors, since at exit the driver may have shut down already.
void release(int device, Resource kind, void* resource) noexcept;

}  // namespace tinyenc::cuda
