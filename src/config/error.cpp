#include "tinyenc/config.h"

namespace tinyenc {
namespace {

std::string list_errors(const std::vector<Diagnostic>& diagnostics) {
  std::string lines;
  for (const auto& [severity, path, message] : diagnostics) {
    if (severity != Severity::Error) continue;
    lines += (lines.empty() ? "" : "\n") + (path.empty() ? message : path + ": " + message);
  }
  return lines;
}

}  // namespace

ConfigError::ConfigError(std::vector<Diagnostic> diagnostics)
    : std::invalid_argument(list_errors(diagnostics)), diagnostics_(std::move(diagnostics)) {}

}  // namespace tinyenc
