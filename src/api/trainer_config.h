#pragma once

#include "api/loss.h"
#include "api/optimizer.h"
#include "tinyenc/model.h"

namespace tinyenc {

/// All that follows from the four sections of a config.
struct TrainerConfig {
  Model model;
  Loss loss;
  Optimizer optimizer;
  std::vector<Diagnostic> warnings;

  /// Throws `ConfigError` with the problems of every section.
  static TrainerConfig read(std::int64_t n_input_dims, std::int64_t n_output_dims,
                            std::string_view json, bool strict);

  /// The optimizer after an update of the trainer. Throws `ConfigError` for any key that would have
  /// no effect.
  Optimizer optimizer_after(std::string_view json) const;

  /// The loss and that form of the optimizer's config, as tiny-cuda-nn's trainer reports them.
  std::string json_with(const config::Value& optimizer_config) const;
};

/// All the biases count as one more matrix, and so do all the gains.
ParamsLayout layout_of(const Model& model);

/// The parameters ahead of the tables: the matrices, the biases and the gains.
inline std::uint64_t n_network_params(const Model& model) {
  return model.n_params() - model.encoding().n_params();
}

}  // namespace tinyenc
