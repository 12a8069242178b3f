#pragma once

#include <filesystem>
#include <string>

#include "cuda/jit/nvrtc.h"

namespace tinyenc::cuda {

/// TINYENC_CACHE_DIR, else tinyenc in the user's cache folder; empty if there is none.
std::filesystem::path cache_directory();

/// `compile`, through the disk. A damaged entry is replaced, and a cache that cannot be written
/// only costs time.
std::string compile_cached(const std::string& name, const std::string& source,
                           const Target& target);

}  // namespace tinyenc::cuda
