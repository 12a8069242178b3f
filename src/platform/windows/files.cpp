#include "platform/files.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <memory>
#include <vector>

#include "platform/environment.h"
#include "platform/windows/system.h"

// This needs the types of the header above.
#include <aclapi.h>

namespace tinyenc::platform {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t max_transfer = 1 << 30;
/// Virus scanners and indexers open each new file for a moment, and keep others out meanwhile.
constexpr std::chrono::seconds patience{2};
/// A lock stops readers and writers of the bytes that it covers, so ours is past any file's end.
constexpr std::uint64_t locked_byte = std::uint64_t{1} << 62;
constexpr DWORD share_all = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

/// The standard libraries would call this "permission denied", which hides the remedy.
struct InUse : std::error_category {
  const char* name() const noexcept override { return "tinyenc"; }
  std::string message(int) const override {
    return "The file is open in this or another program; close it or choose another name";
  }
  std::error_condition default_error_condition(int) const noexcept override {
    return std::errc::permission_denied;
  }
};

[[noreturn]] void fail(const char* action, const fs::path& path, DWORD error = GetLastError()) {
  static const InUse in_use;
  const std::error_category& category =
      error == ERROR_SHARING_VIOLATION ? in_use : std::system_category();
  throw fs::filesystem_error(action, path, std::error_code(static_cast<int>(error), category));
}

/// Repeats `attempt`, which returns an error code, while the file is in use. A file that is being
/// removed or replaced only denies access, which `waits_if_denied` takes for the same.
template <class Attempt>
DWORD patiently(bool waits_if_denied, Attempt attempt) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (DWORD pause = 1;; pause = std::min<DWORD>(2 * pause, 32)) {
    const DWORD error = attempt();
    const bool may_pass =
        error == ERROR_SHARING_VIOLATION || (waits_if_denied && error == ERROR_ACCESS_DENIED);
    if (!may_pass || std::chrono::steady_clock::now() > deadline) return error;
    Sleep(pause);
  }
}

DWORD error_unless(bool has_succeeded) { return has_succeeded ? ERROR_SUCCESS : GetLastError(); }

using Handle = std::unique_ptr<void, decltype(&CloseHandle)>;

/// Null on failure.
Handle open(const fs::path& path, DWORD access, DWORD creation = OPEN_EXISTING,
            DWORD flags = FILE_FLAG_OPEN_REPARSE_POINT, DWORD sharing = share_all) {
  const HANDLE file = CreateFileW(path.c_str(), access, sharing, nullptr, creation, flags, nullptr);
  return {file == INVALID_HANDLE_VALUE ? nullptr : file, CloseHandle};
}

Handle open(const fs::path& path, File::Mode mode) {
  constexpr DWORD both = GENERIC_READ | GENERIC_WRITE;
  if (mode == File::Mode::Read) return open(path, GENERIC_READ, OPEN_EXISTING, 0);
  if (mode == File::Mode::Update) return open(path, both);
  return open(path, both, mode == File::Mode::CreateNew ? CREATE_NEW : OPEN_ALWAYS);
}

std::intptr_t opened(const fs::path& path, File::Mode mode) {
  HANDLE file = nullptr;
  const DWORD error = patiently(mode == File::Mode::Read || mode == File::Mode::Share, [&] {
    file = open(path, mode).release();
    return error_unless(file != nullptr);
  });
  if (error) fail("cannot open", path, error);
  return reinterpret_cast<std::intptr_t>(file);
}

HANDLE native(std::intptr_t handle) { return reinterpret_cast<HANDLE>(handle); }

OVERLAPPED at(std::uint64_t offset) {
  OVERLAPPED place{};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = static_cast<DWORD>(offset >> 32);
  return place;
}

DWORD size_of_transfer(std::size_t n_left) {
  return static_cast<DWORD>(std::min(n_left, max_transfer));
}

/// As on POSIX, readers of the old file keep it, if they opened it as `File` does. Only some file
/// systems can do this, NTFS among them.
bool rename_past_readers(const fs::path& from, const fs::path& to) {
  constexpr auto extended_rename = static_cast<FILE_INFO_BY_HANDLE_CLASS>(22);
  constexpr DWORD replace_if_exists = 1, posix_semantics = 2;
  // This is FILE_RENAME_INFO, whose member `Flags` MinGW's headers lack.
  struct Request {
    DWORD flags;
    HANDLE folder;
    DWORD n_name_bytes;
    wchar_t name[1];
  };
  const std::wstring name = fs::absolute(to).native();
  const auto n_name_bytes = static_cast<DWORD>(name.size() * sizeof(wchar_t));
  const Request start{replace_if_exists | posix_semantics, nullptr, n_name_bytes, {}};
  std::vector<std::byte> request(sizeof start + n_name_bytes);
  std::memcpy(request.data(), &start, offsetof(Request, name));
  std::memcpy(request.data() + offsetof(Request, name), name.data(), n_name_bytes);
  const Handle file = open(from, DELETE);
  return file && SetFileInformationByHandle(file.get(), extended_rename, request.data(),
                                            static_cast<DWORD>(request.size()));
}

bool is_open_elsewhere(const fs::path& path) {
  const Handle alone = open(path, DELETE, OPEN_EXISTING, 0, /*sharing=*/0);
  return !alone && GetLastError() == ERROR_SHARING_VIOLATION;
}

}  // namespace

File::File(fs::path path, Mode mode)
    : path_(std::move(path)), handle_(opened(path_, mode)), process_(GetCurrentProcessId()) {}

File::~File() {
  // Windows takes its time to release the locks of a closed file.
  OVERLAPPED place = at(locked_byte);
  UnlockFileEx(native(handle_), 0, 1, 0, &place);
  CloseHandle(native(handle_));
}

std::uint64_t File::size() const {
  LARGE_INTEGER size;
  if (!GetFileSizeEx(native(handle_), &size)) fail("cannot read", path_);
  return size.QuadPart;
}

std::size_t File::read_at(std::uint64_t offset, std::span<std::byte> bytes) const {
  std::size_t done = 0;
  for (DWORD count = 1; count > 0 && done < bytes.size(); done += count) {
    OVERLAPPED place = at(offset + done);
    const DWORD wanted = size_of_transfer(bytes.size() - done);
    if (ReadFile(native(handle_), &bytes[done], wanted, &count, &place)) continue;
    if (GetLastError() == ERROR_HANDLE_EOF) break;
    fail("cannot read", path_);
  }
  return done;
}

void File::write_at(std::uint64_t offset, std::span<const std::byte> bytes) {
  DWORD count = 0;
  for (std::size_t done = 0; done < bytes.size(); done += count) {
    OVERLAPPED place = at(offset + done);
    const DWORD wanted = size_of_transfer(bytes.size() - done);
    if (!WriteFile(native(handle_), &bytes[done], wanted, &count, &place)) {
      fail("cannot write", path_);
    }
  }
}

void File::sync() {
  if (!FlushFileBuffers(native(handle_))) fail("cannot write", path_);
}

File::Lock File::lock(bool waits) {
  OVERLAPPED place = at(locked_byte);
  const DWORD flags = LOCKFILE_EXCLUSIVE_LOCK | (waits ? 0 : LOCKFILE_FAIL_IMMEDIATELY);
  if (LockFileEx(native(handle_), flags, 0, 1, 0, &place)) return Lock::Taken;
  return GetLastError() == ERROR_LOCK_VIOLATION ? Lock::Busy : Lock::Unsupported;
}

bool File::is_at_its_path() const {
  const Handle other = open(path_, FILE_READ_ATTRIBUTES);
  BY_HANDLE_FILE_INFORMATION opened, named;
  return other && GetFileInformationByHandle(native(handle_), &opened) &&
         GetFileInformationByHandle(other.get(), &named) &&
         opened.dwVolumeSerialNumber == named.dwVolumeSerialNumber &&
         opened.nFileIndexHigh == named.nFileIndexHigh &&
         opened.nFileIndexLow == named.nFileIndexLow;
}

bool File::is_inherited() const { return GetCurrentProcessId() != process_; }

std::intptr_t open_for_reading(const fs::path& path) { return opened(path, File::Mode::Read); }

void replace(const fs::path& from, const fs::path& to) {
  const DWORD error = patiently(/*waits_if_denied=*/true, [&] {
    return error_unless(
        rename_past_readers(from, to) ||
        MoveFileExW(from.c_str(), to.c_str(), MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH));
  });
  if (error) fail("cannot replace", to, is_open_elsewhere(to) ? ERROR_SHARING_VIOLATION : error);
}

void wait_until_replaceable(const fs::path& path) {
  const DWORD error = patiently(/*waits_if_denied=*/false,
                                [&] { return error_unless(open(path, DELETE) != nullptr); });
  if (error == ERROR_SHARING_VIOLATION) fail("cannot replace", path, error);
}

// NTFS records a rename in its journal, and a folder cannot be flushed.
void sync_folder(const fs::path&) {}

bool may_write(const fs::path& path) {
  const DWORD attributes = GetFileAttributesW(path.c_str());
  return attributes == INVALID_FILE_ATTRIBUTES || !(attributes & FILE_ATTRIBUTE_READONLY);
}

void copy_access_list(const fs::path& from, const fs::path& to) {
  PACL list = nullptr;
  PSECURITY_DESCRIPTOR descriptor = nullptr;
  if (GetNamedSecurityInfoW(from.c_str(), SE_FILE_OBJECT, DACL_SECURITY_INFORMATION, nullptr,
                            nullptr, &list, nullptr, &descriptor) != ERROR_SUCCESS) {
    return;
  }
  SECURITY_DESCRIPTOR_CONTROL control = 0;
  DWORD revision = 0;
  GetSecurityDescriptorControl(descriptor, &control, &revision);
  const SECURITY_INFORMATION inheritance = control & SE_DACL_PROTECTED
                                               ? PROTECTED_DACL_SECURITY_INFORMATION
                                               : UNPROTECTED_DACL_SECURITY_INFORMATION;
  std::wstring name = to.native();
  SetNamedSecurityInfoW(name.data(), SE_FILE_OBJECT, DACL_SECURITY_INFORMATION | inheritance,
                        nullptr, nullptr, list, nullptr);
  LocalFree(descriptor);
}

std::string host_name() {
  wchar_t name[256] = {};
  DWORD size = static_cast<DWORD>(std::size(name));
  GetComputerNameExW(ComputerNameDnsHostname, name, &size);
  return text_of(name);
}

}  // namespace tinyenc::platform
