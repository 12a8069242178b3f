// Environment variables, the user's folders, and paths as text. Windows keeps all of these in
// UTF-16, and `std::getenv` and `path::string()` lose every letter that its legacy code page lacks.
#pragma once

#include <filesystem>
#include <string>

namespace tinyenc::platform {

/// A path for a message: UTF-8 on Windows, and elsewhere its own bytes. This never fails.
std::string text_of(const std::filesystem::path& path);

/// Empty if the variable is not set.
std::filesystem::path path_variable(const char* name);
inline std::string variable(const char* name) { return text_of(path_variable(name)); }

/// Where this user's programs keep what they can make again. Empty if there is no such folder.
std::filesystem::path user_cache_folder();

}  // namespace tinyenc::platform
