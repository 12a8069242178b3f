#pragma once

#include <string>
#include <vector>

#include "core/network.h"
#include "cuda/kernels/arguments.h"

namespace tinyenc::cuda {

/// One instantiation of a template in kernels/: `entry<Constants>(arguments)`.
/// It holds only numbers and our own names, so no text of a user's can reach the compiler.
struct Kernel {
  struct Constant {
    const char* name;
    std::int64_t value;

    template <class Value>
    Constant(const char* name_, Value value_)
        : name(name_), value(static_cast<std::int64_t>(value_)) {}
  };

  struct Leaf {
    MathId math;
    const PackedStructs& settings;
    const PackedStructs& input_map;
    std::int64_t first_input, first_output, n_groups, group_inputs;
    // Of a leaf without parameters.
    std::int64_t n_steps = 0, step_width = 0;
    std::span<const float> coefficients = {};
  };

  struct KnownActivation {
    std::int64_t kind = 0;
    double constant = 0;
  };

  const char* header;
  const char* entry;
  int block_size;
  std::vector<Constant> constants;
  std::vector<Leaf> leaves = {};
  std::vector<FusedLayer> layers = {};
  std::vector<KnownActivation> activations = {};
  int resident_blocks =
      0;  ///< if not 0, the compiler leaves registers for this many blocks at once

  void add_leaf(const FixedLeaf& leaf, std::int64_t first_output) {
    leaves.push_back({leaf.math, leaf.settings, leaf.inputs.map_words, leaf.inputs.first,
                      first_output, leaf.n_groups, leaf.group_inputs, leaf.n_steps,
                      leaf.group_width / leaf.n_steps, leaf.coefficients});
  }
  void add_leaf(const TableLeaf& leaf) {
    leaves.push_back({leaf.math, leaf.settings, leaf.inputs.map_words, leaf.inputs.first,
                      leaf.first_output, 1, leaf.n_inputs});
  }

  void add_activation(const Layer& layer) {
    activations.push_back({int(layer.activation), layer.activation_constant});
  }

  /// What profilers, logs and the cache call it.
  std::string name() const;
  /// Equal for equal sources, and much quicker to make.
  std::string key() const;
  std::string source() const;
};

}  // namespace tinyenc::cuda
