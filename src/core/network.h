// A model as data: an encoding's plan, then a list of layers.
#pragma once

#include "core/plan.h"
#include "tinyenc/model.h"

namespace tinyenc {

/// A network's inputs and outputs are padded to a multiple of this.
inline constexpr int network_padding = 16;

/// With no layers, a model is its encoding alone.
struct Network {
  std::vector<Layer> layers;
  std::int64_t n_outputs = 0;  ///< without the last layer's padding
  std::uint64_t n_params = 0;  ///< those of the matrices and the biases
  /// Whether the matrices start as Sitzmann et al. (2020) advise for sines.
  bool starts_as_siren = false;

  int n_layers() const { return static_cast<int>(layers.size()); }
  /// The outputs of a layer that are worth computing.
  std::int64_t width_of(int layer) const {
    return layer + 1 == n_layers() ? n_outputs : layers[layer].n_outputs;
  }
};

/// What a `Model` holds.
struct ModelDescription {
  Encoding encoding;
  Network network;
  std::string canonical;
  std::vector<Diagnostic> warnings;

  static const ModelDescription& of(const Model& model) { return *model.description_; }
  static Model wrap(ModelDescription description) {
    return Model(std::make_shared<const ModelDescription>(std::move(description)));
  }
};

}  // namespace tinyenc
