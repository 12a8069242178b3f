// The only judge of a config. Whatever takes one throws `ConfigError` with all its problems.
#pragma once

#include <cstdint>
#include <string_view>

#include "config/value.h"
#include "core/network.h"

namespace tinyenc::config {

/// Validates a config and works out all that follows from it. The counts are judged with it, since
/// a caller's may not even be integers.
Encoding build_encoding(const Value& n_input_dims, const Value& config, const Value& alignment,
                        bool strict, const std::string& path);

/// The same for the sections "encoding" and "network" of a whole config.
Model build_model(const Value& n_input_dims, const Value& n_output_dims, const Value& config,
                  bool strict);

/// The encoding whose outputs are its inputs less the model's origin.
Encoding subtraction_of_origin(const Model& model);

/// The number of inputs nearest to `guess` that a config could take. It refuses nothing.
int implied_input_dims(const Value& config, int guess);

struct Canonical {
  std::string json;
  std::vector<Diagnostic> warnings;
};

/// Checks a config of a family such as "network". An "encoding" gets as few inputs as it can take.
Canonical canonicalize(std::string_view family, const Value& config, bool strict,
                       const std::string& path);

/// The otypes of a family, with their aliases and fields.
Value describe_family(std::string_view family);

}  // namespace tinyenc::config
