#pragma once

#include <span>

namespace tinyenc::cuda {

struct EmbeddedFile {
  const char* name;  ///< as it is included
  const char* text;
};

/// The maths headers and the kernels, which the build copies into the library.
std::span<const EmbeddedFile> embedded_files();

}  // namespace tinyenc::cuda
