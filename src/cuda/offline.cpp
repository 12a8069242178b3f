#include "cuda/offline.h"

#include "core/evaluator.h"
#include "cuda/cuda_backend.h"

namespace tinyenc::cuda {

std::vector<std::pair<std::string, std::string>> compile_kernels(
    const Model& model, int architecture, DType input_dtype, DType params_dtype, DType output_dtype,
    bool deterministic) {
  constexpr std::int64_t n_points = 1 << 18;
  auto* const never_read = reinterpret_cast<std::byte*>(1 << 20);
  const View x{never_read, input_dtype, n_points, model.n_input_dims()};
  const View y{never_read, output_dtype, n_points, model.n_output_dims()};
  const Params params{never_read, params_dtype, model.n_params(), never_read,
                      GradientMode::Overwrite};
  const Call call{.device = 0,
                  .workspace = {never_read, 0},
                  .deterministic = deterministic,
                  .network_dtype = output_dtype};

  CompilingLauncher launcher(architecture);
  CudaBackend backend(launcher, deterministic);
  const auto compile = [&](const Request& request) { evaluate(model, request, call, backend); };
  const Params values{never_read, params_dtype, model.n_params()};
  compile({Operation::Forward, x, values, {}, {}, y});
  compile({Operation::Backward, x, params, {}, y, {}, x});
  if (!model.layers().empty() && input_dtype == DType::Float32) {
    const View target{never_read, DType::Float32, n_points, y.n_features};
    const OwnLoss loss{math::LossKind::RelativeL2, target, 1, reinterpret_cast<float*>(never_read)};
    compile(
        {.operation = Operation::Backward, .x = x, .params = params, .dy = target, .loss = loss});
  }
  // A direction in a network's parameters always takes the general kernels.
  const void* params_direction = model.layers().empty() ? never_read : nullptr;
  compile({Operation::DoubleBackward, x, params, {x, params_direction, y}, y, y, x});
  return std::move(launcher.compiled);
}

}  // namespace tinyenc::cuda
