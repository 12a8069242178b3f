// A model as data: an encoding's plan, then a list of layers.
#pragma once

#include <algorithm>

#include "core/plan.h"
#include "tinyenc/model.h"

namespace tinyenc {

/// A network's inputs and outputs are padded to a multiple of this.
inline constexpr int network_padding = 16;

inline constexpr int max_hidden_layers = 64;

struct ActivationFacts {
  const char* name;
  const char* constant_key;  ///< null if it has no constant
  double default_constant;
};

#define TINYENC_FACTS(Name, key, fallback) {#Name, key, fallback},
inline constexpr ActivationFacts all_activations[] = {TINYENC_ACTIVATIONS(TINYENC_FACTS)};
#undef TINYENC_FACTS

constexpr const ActivationFacts& facts_of(Activation kind) { return all_activations[int(kind)]; }

/// How a network's initial values are drawn.
struct Start {
  enum class Kind {
    Xavier,
    PlainSine,  ///< tiny-cuda-nn's start for sines, which have the frequency 1 there
    Siren,      ///< Sitzmann et al. (2020)
    Sphere,     ///< Atzmon and Lipman (2020)
  };

  Kind kind = Kind::Xavier;
  double frequency = 1;
  double radius = 0;
  bool is_inside_out = false;
};

/// An output is the last activation's value times `scale`, plus `offset`.
struct OutputUnit {
  double scale, offset;
};

/// With no layers, a model is its encoding alone.
struct Network {
  std::vector<Layer> layers;
  std::int64_t n_outputs = 0;  ///< without the last layer's padding
  std::uint64_t n_params = 0;  ///< those of the matrices, the biases and the gains
  Start start = {};
  /// None, one for all the outputs, or one for each.
  std::vector<OutputUnit> output_units = {};
  /// How many of the features the encoding has only because a network reads it.
  std::int64_t n_added_features = 0;

  int n_layers() const { return static_cast<int>(layers.size()); }
  bool has_gains() const { return !layers.empty() && layers.front().gain_offset; }
  /// The parameters that the layers compute with: the matrices and the biases.
  std::uint64_t n_weights() const { return layers.front().gain_offset.value_or(n_params); }
  /// The encoding's padded outputs.
  std::int64_t n_features() const { return layers.front().n_from_encoding; }
  /// How many of the layers from `begin` to `end` read the encoding.
  int n_feature_readers(int begin, int end) const {
    return int(std::count_if(layers.begin() + begin, layers.begin() + end,
                             [](const Layer& layer) { return layer.n_from_encoding > 0; }));
  }
};

/// What a `Model` holds beside its encoding. The config and the warnings are those of the whole.
struct NetworkDescription : Network {
  std::string canonical;
  std::vector<Diagnostic> warnings;

  /// It has no layers if the model is an encoding alone.
  static const Network& of(const AnyModel& model);
  /// The model of `encoding` and then the network of `other`.
  static Model join(const Encoding& encoding, const Model& other);
  static Model join(const Encoding& encoding, NetworkDescription network);
};

}  // namespace tinyenc
