// The errors and warnings of a config, and the options for reading one.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

#include "tinyenc/log.h"

namespace tinyenc {

/// One error or warning about a config.
struct Diagnostic {
  /// `Severity::Error` or `Severity::Warning`.
  Severity severity = Severity::Error;
  /// The key that it concerns, such as "encoding.base.n_levels".
  std::string path;
  /// What is wrong, such as "expected an integer from 1 to 32, got 48".
  std::string message;
};

/// Thrown for a config that has errors. `what()` lists them, one on each line.
class ConfigError : public std::invalid_argument {
 public:
  /// Makes the exception from all that was found in a config.
  explicit ConfigError(std::vector<Diagnostic> diagnostics);
  /// Every problem of the config, with its warnings as well as its errors.
  const std::vector<Diagnostic>& diagnostics() const { return diagnostics_; }

 private:
  std::vector<Diagnostic> diagnostics_;
};

/// How an `Encoding` reads its config.
struct ConfigOptions {
  /// The output is padded until its width is a multiple of this.
  std::int64_t alignment = 1;
  /// Whether a warning counts as an error.
  bool strict = false;
  /// What the path of each diagnostic starts with.
  std::string path = "encoding";
};

}  // namespace tinyenc
