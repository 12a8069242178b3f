// The only judge of a config. Whatever takes one throws `ConfigError` with all its problems.
#pragma once

#include <cstdint>
#include <string_view>

#include "config/value.h"
#include "core/plan.h"

namespace tinyenc::config {

/// Validates a config and works out all that follows from it.
EncodingDescription describe_encoding(std::int64_t n_input_dims, std::string_view json,
                                      const ConfigOptions& options);

/// The same for a caller whose arguments may not even be integers.
EncodingDescription describe_encoding(const Value& n_input_dims, const Value& config,
                                      const Value& alignment, bool strict, const std::string& path);

/// The encoding whose outputs are its inputs less `origin`.
EncodingDescription describe_subtraction(std::span<const double> origin);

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
