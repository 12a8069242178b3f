#include "core/integers.h"
#include "cuda/cuda_backend.h"
#include "cuda/jit/kernel.h"

namespace tinyenc::cuda {

void CudaBackend::run_weight_norm(const WeightNormJob& job) {
  static_assert(WeightNormArguments::max_layers == max_hidden_layers + 1);
  constexpr int rows_per_block = 4;
  const std::vector<Layer>& layers = job.network.layers;
  WeightNormArguments arguments{{job.params.value, job.params.tangent},
                                {job.weights.value, job.weights.tangent},
                                job.gradient,
                                {}};
  std::int64_t most_rows = 0;
  for (int l = 0; const Layer& layer : layers) {
    arguments.layers[l++] = {unsigned(layer.n_outputs), unsigned(layer.n_inputs),
                             unsigned(layer.matrix_offset), unsigned(layer.bias_offset.value_or(0)),
                             unsigned(*layer.gain_offset)};
    most_rows = std::max(most_rows, layer.n_outputs);
  }
  const Kernel kernel{"weight_norm.cuh",
                      "weight_norm",
                      32 * rows_per_block,
                      {{"params_type", job.params_dtype},
                       {"real_type", job.real},
                       {"has_biases", layers[0].bias_offset.has_value()},
                       {"directed", job.params.tangent != nullptr},
                       {"is_backward", job.gradient != nullptr}}};
  launcher_.launch(kernel,
                   {{unsigned(divide_up(most_rows, rows_per_block)), unsigned(layers.size()), 1}},
                   &arguments);
}

}  // namespace tinyenc::cuda
