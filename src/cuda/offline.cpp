#include "cuda/offline.h"

#include <set>

#include "core/evaluator.h"
#include "cuda/cuda_backend.h"
#include "cuda/jit/kernel_cache.h"

namespace tinyenc::cuda {
namespace {

class CompilingLauncher final : public Launcher {
 public:
  std::vector<std::pair<std::string, std::string>> compiled;

  explicit CompilingLauncher(int architecture) : architecture_(architecture) {}

  DeviceLimits limits() const override { return {architecture_, 128, 64 << 10, 50 << 20}; }
  void clear(void*, std::size_t) override {}
  void launch(const Kernel& kernel, const LaunchShape&, const void*) override {
    if (!seen_.insert(kernel.key()).second) return;
    compiled.emplace_back(kernel.name(),
                          compile_cached(kernel.name(), kernel.source(), {architecture_, false}));
  }

 private:
  int architecture_;
  std::set<std::string> seen_;
};

}  // namespace

std::vector<std::pair<std::string, std::string>> compile_kernels(
    const Encoding& encoding, int architecture, DType input_dtype, DType params_dtype,
    DType output_dtype, bool deterministic) {
  constexpr std::int64_t n_points = 1 << 18;
  auto* const never_read = reinterpret_cast<std::byte*>(1 << 20);
  const View x{never_read, input_dtype, n_points, encoding.n_input_dims()};
  const View y{never_read, output_dtype, n_points, encoding.n_output_dims()};
  const Params params{never_read, params_dtype, encoding.n_params(), never_read,
                      GradientMode::Overwrite};
  const Call call{.device = 0, .workspace = {never_read, 0}, .deterministic = deterministic};

  CompilingLauncher launcher(architecture);
  CudaBackend backend(launcher, deterministic);
  for (const Operation operation : {Operation::Backward, Operation::DoubleBackward}) {
    evaluate(Description::of(encoding).plan, {operation, x, params, {x, never_read}, y, y, x}, call,
             backend);
  }
  return std::move(launcher.compiled);
}

}  // namespace tinyenc::cuda
