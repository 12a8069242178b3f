#pragma once

#include <filesystem>
#include <string>

#include "cuda/jit/toolchain.h"

namespace tinyenc::cuda {

/// TINYENC_CACHE_DIR, else tinyenc in the user's cache folder; empty if there is none.
std::filesystem::path cache_directory();

/// `Nvrtc::compile`, through the disk. A damaged entry is replaced, and a cache that cannot be
/// written only costs time.
std::string compile_cached(const std::string& name, const std::string& source,
                           const Toolchain& toolchain);

}  // namespace tinyenc::cuda
