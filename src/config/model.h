// Reads the network of a model.
#pragma once

#include "config/part.h"
#include "core/network.h"

namespace tinyenc::config {

struct ActivationChoice {
  Activation kind = Activation::None;
  double constant = 0;
  bool is_plain = true;  ///< whether its name alone says all
};

/// A network's config, which leaves out the counts of its inputs and outputs.
struct NetworkShape {
  std::vector<std::int64_t> hidden_widths;
  ActivationChoice activation, output_activation;
  bool has_biases = false, has_gains = false;
  std::vector<int> skips;
  Start start;
  std::vector<OutputUnit> output_units;

  /// Notes an error if the network cannot follow this valid encoding.
  void check_encoding(Reader& reader, const Part& encoding) const;
  /// Places the matrices one after another, then the biases and then the gains. `n_features` is
  /// already padded.
  Network lay_out(std::int64_t n_features, std::int64_t n_outputs) const;
};

/// `n_outputs` is 0 if it is not known.
NetworkShape read_network(Reader& reader, std::int64_t n_outputs);

}  // namespace tinyenc::config
