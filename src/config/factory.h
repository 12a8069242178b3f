#pragma once

#include <cstdint>
#include <string_view>

#include "core/plan.h"

namespace tinyenc::config {

/// Validates a config and works out all that follows from it. Throws `ConfigError`.
Description describe_encoding(std::int64_t n_input_dims, std::string_view json,
                              const ConfigOptions& options);

}  // namespace tinyenc::config
