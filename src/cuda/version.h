#pragma once

#include <compare>
#include <string>

namespace tinyenc::cuda {

/// A release of CUDA.
struct Version {
  int major = 0, minor = 0;

  auto operator<=>(const Version&) const = default;
  std::string text() const { return std::to_string(major) + "." + std::to_string(minor); }
};

}  // namespace tinyenc::cuda
