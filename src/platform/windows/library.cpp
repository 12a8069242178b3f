#include "platform/library.h"

#include <sstream>

#include "platform/environment.h"
#include "platform/windows/system.h"

namespace tinyenc::platform {
namespace {

namespace fs = std::filesystem;

/// Null on failure, with no dialog box for a damaged file. A library's folder is searched for the
/// libraries that it needs. The current folder is never searched, since it may hold anyone's files.
HMODULE load(fs::path name, DWORD& error) {
  DWORD flags = LOAD_LIBRARY_SEARCH_DEFAULT_DIRS, old_mode = 0;
  if (name.has_parent_path()) {
    name = fs::absolute(name).make_preferred();
    flags |= LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR;
  }
  SetThreadErrorMode(SEM_FAILCRITICALERRORS, &old_mode);
  const HMODULE library = LoadLibraryExW(name.c_str(), nullptr, flags);
  error = GetLastError();
  SetThreadErrorMode(old_mode, nullptr);
  return library;
}

/// This is how a CUDA toolkit's installer makes its libraries known. Empty if no folder has it.
fs::path find_on_path(const fs::path& name) {
  std::wistringstream folders(path_variable("PATH").native());
  std::error_code ignored;
  for (std::wstring folder; std::getline(folders, folder, L';');) {
    const fs::path file = folder / name;
    if (file.is_absolute() && fs::exists(file, ignored)) return file;
  }
  return {};
}

std::string reason_for(DWORD error) {
  if (error == ERROR_MOD_NOT_FOUND) return "it, or a library that it needs, was not found";
  if (error == ERROR_BAD_EXE_FORMAT) return "it is damaged, or not for 64-bit Windows";
  return "Windows error " + std::to_string(error);
}

}  // namespace

Library::Library(const fs::path& name) {
  DWORD error = 0;
  handle_ = load(name, error);
  if (!handle_ && !name.has_parent_path()) {
    if (const fs::path file = find_on_path(name); !file.empty()) handle_ = load(file, error);
  }
  if (!handle_) throw LibraryError(text_of(name.filename()) + ": " + reason_for(error));
}

void* Library::address_of(const char* name) const {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(handle_), name));
}

// Unlike `dlsym`, `GetProcAddress` looks in no library but the one that it is given.
fs::path Library::file_of(const char*) const {
  constexpr DWORD longest_path = 32768;
  std::wstring file(longest_path, L'\0');
  file.resize(GetModuleFileNameW(static_cast<HMODULE>(handle_), file.data(), longest_path));
  return file;
}

const char* cuda_driver_name() { return "nvcuda.dll"; }

const char* nvml_name() { return "nvml.dll"; }

std::vector<std::string> nvrtc_names() {
  return {"nvrtc64_130_0.dll", "nvrtc64_120_0.dll", "nvrtc64_112_0.dll"};
}

std::string nvrtc_builtins_name(int major, int minor) {
  return "nvrtc-builtins64_" + std::to_string(major) + std::to_string(minor) + ".dll";
}

}  // namespace tinyenc::platform
