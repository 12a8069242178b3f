#include "platform/environment.h"

#include "platform/windows/system.h"

namespace tinyenc::platform {

namespace fs = std::filesystem;

// `path::u8string()` would throw for a lone surrogate, which a file's name may hold.
std::string text_of(const fs::path& path) {
  const int n_units = static_cast<int>(path.native().size());
  std::string text(3 * n_units, '\0');
  text.resize(WideCharToMultiByte(CP_UTF8, 0, path.c_str(), n_units, text.data(), 3 * n_units,
                                  nullptr, nullptr));
  return text;
}

fs::path path_variable(const char* name) {
  const fs::path wide_name = name;
  std::wstring value;
  // A buffer that is too small gets the size that it needs, which counts the final zero.
  for (DWORD size = MAX_PATH; size > value.size();) {
    value.resize(size);
    size = GetEnvironmentVariableW(wide_name.c_str(), value.data(), size);
    if (size < value.size()) value.resize(size);
  }
  return value;
}

fs::path user_cache_folder() { return path_variable("LOCALAPPDATA"); }

}  // namespace tinyenc::platform
