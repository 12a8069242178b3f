// What the factory says about a config.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

#include "tinyenc/log.h"

namespace tinyenc {

struct Diagnostic {
  Severity severity = Severity::Error;
  std::string path;     ///< such as "encoding.base.n_levels"
  std::string message;  ///< such as "expected an integer from 1 to 32, got 48"
};

/// Carries every problem of a config; `what()` lists the errors, one a line.
class ConfigError : public std::invalid_argument {
 public:
  explicit ConfigError(std::vector<Diagnostic> diagnostics);
  const std::vector<Diagnostic>& diagnostics() const { return diagnostics_; }

 private:
  std::vector<Diagnostic> diagnostics_;
};

struct ConfigOptions {
  /// The output is padded to a multiple of this.
  std::int64_t alignment = 1;
  /// Makes warnings errors.
  bool strict = false;
  /// What the paths in diagnostics start with.
  std::string path = "encoding";
};

}  // namespace tinyenc
