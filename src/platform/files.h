// All that operating systems do differently with files. A failure throws
// `std::filesystem::filesystem_error`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

namespace tinyenc::platform {

/// An open file. Others may still open, rename or remove it.
class File {
 public:
  enum class Mode {
    Read,
    Update,     ///< an existing file, and not through a symbolic link
    CreateNew,  ///< fails if the name is taken
    Share,      ///< opens or creates a file that every user may lock
  };
  enum class Lock { Taken, Busy, Unsupported };

  File(std::filesystem::path path, Mode mode);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  const std::filesystem::path& path() const { return path_; }
  std::uint64_t size() const;
  /// Returns the count of bytes read, which falls short only at the end of the file.
  std::size_t read_at(std::uint64_t offset, std::span<std::byte> bytes) const;
  void write_at(std::uint64_t offset, std::span<const std::byte> bytes);
  /// Waits until the contents are on the disk.
  void sync();

  /// Takes an exclusive lock, which stops no reader or writer. It lasts until this object is
  /// destroyed or its process dies.
  Lock lock(bool waits);
  /// Whether `path()` still names this file.
  bool is_at_its_path() const;
  /// Whether this is a copy in a forked process, which must leave the file to its parent.
  bool is_inherited() const;

 private:
  std::filesystem::path path_;
  std::intptr_t handle_;
  std::int64_t process_;
};

/// The descriptor, or on Windows the handle, of a file that is opened as `File` opens one to read.
/// The caller closes it.
std::intptr_t open_for_reading(const std::filesystem::path& path);
/// Renames in one step, in which a reader of `to` finds the old file or the new one. Windows
/// refuses while most programs have `to` open, so there this waits a moment for them.
void replace(const std::filesystem::path& from, const std::filesystem::path& to);
/// Throws if a program keeps `path` open in a way that would stop `replace`.
void wait_until_replaceable(const std::filesystem::path& path);
/// Makes the renames in a folder survive a power cut, on the file systems that can.
void sync_folder(const std::filesystem::path& folder);
bool may_write(const std::filesystem::path& path);
/// Lets the same users open `to` as `from`, on Windows, whose permission bits do not say who may.
/// This never fails, since not every file system has such lists.
void copy_access_list(const std::filesystem::path& from, const std::filesystem::path& to);
std::string host_name();

}  // namespace tinyenc::platform
