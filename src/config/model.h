// Reads a whole model: an encoding and a network.
#pragma once

#include "config/reader.h"
#include "core/network.h"

namespace tinyenc::config {

/// A network's config, which leaves out the counts of its inputs and outputs.
struct NetworkShape {
  std::vector<std::int64_t> hidden_widths;
  Activation activation = Activation::None, output_activation = Activation::None;
  bool has_biases = false;

  /// Places the matrices one after another, and then the biases. `n_features` is already padded.
  Network lay_out(std::int64_t n_features, std::int64_t n_outputs) const;
};

NetworkShape read_network(Reader& reader);

/// Reads the sections "encoding" and "network" of a whole config. Throws `ConfigError`.
ModelDescription describe_model(const Value& n_input_dims, const Value& n_output_dims,
                                const Value& config, bool strict);

}  // namespace tinyenc::config
