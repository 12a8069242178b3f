#pragma once

#include "cuda/driver.h"
#include "cuda/jit/kernel.h"
#include "cuda/jit/toolchain.h"

namespace tinyenc::cuda {

/// What compiles the kernels of a GPU.
Toolchain toolchain_for(const DeviceLimits& limits);

/// Where the CUDA back end sends its work.
class Launcher {
 public:
  virtual ~Launcher() = default;
  /// `architecture` is the one that kernels are compiled for.
  virtual DeviceLimits limits() const = 0;
  virtual void launch(const Kernel& kernel, const LaunchShape& shape, const void* argument) = 0;
  virtual void clear(void* memory, std::size_t n_bytes) = 0;
};

/// Queues work on a stream, compiling each kernel when it is first used.
class StreamLauncher final : public Launcher {
 public:
  StreamLauncher(int device, void* stream) : device_(device), stream_(stream) {}

  DeviceLimits limits() const override;
  void launch(const Kernel& kernel, const LaunchShape& shape, const void* argument) override;
  void clear(void* memory, std::size_t n_bytes) override {
    device_->set_bytes(memory, 0, n_bytes, stream_);
  }

 private:
  DeviceScope device_;
  void* stream_;
};

}  // namespace tinyenc::cuda
