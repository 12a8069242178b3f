#include "platform/environment.h"

#include <cstdlib>

namespace tinyenc::platform {
namespace {

#ifdef __APPLE__
constexpr const char* cache_in_home = "Library/Caches";
#else
constexpr const char* cache_in_home = ".cache";
#endif

}  // namespace

namespace fs = std::filesystem;

std::string text_of(const fs::path& path) { return path.native(); }

fs::path path_variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

fs::path user_cache_folder() {
  if (const fs::path chosen = path_variable("XDG_CACHE_HOME"); !chosen.empty()) return chosen;
  const fs::path home = path_variable("HOME");
  return home.empty() ? home : home / cache_in_home;
}

}  // namespace tinyenc::platform
