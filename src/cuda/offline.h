// Compiles kernels with no GPU, so that a machine without one can test that they build.
#pragma once

#include <set>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "cuda/common_gpus.h"
#include "cuda/jit/kernel_cache.h"
#include "cuda/launch/launcher.h"
#include "tinyenc/model.h"

namespace tinyenc::cuda {

class CompilingLauncher final : public Launcher {
 public:
  std::vector<std::pair<std::string, std::string>> compiled;

  explicit CompilingLauncher(int architecture) : architecture_(architecture) {}

  DeviceLimits limits() const override { return limits_of_common_gpu(architecture_); }
  void clear(void*, std::size_t) override {}
  void launch(const Kernel& kernel, const LaunchShape& shape, const void*) override {
    if (int(shape.shared_bytes) > limits().shared_bytes)
      throw std::logic_error(kernel.name() + " needs more shared memory than the GPU has");
    if (!seen_.insert(kernel.key()).second) return;
    compiled.emplace_back(kernel.name(), compile_cached(kernel.name(), kernel.source(),
                                                        choose_toolchain(architecture_)));
  }

 private:
  int architecture_;
  std::set<std::string> seen_;
};

/// The name and the machine code of each kernel that a large batch takes in any operation.
std::vector<std::pair<std::string, std::string>> compile_kernels(
    const Model& model, int architecture, DType input_dtype, DType params_dtype, DType output_dtype,
    bool deterministic);

}  // namespace tinyenc::cuda
