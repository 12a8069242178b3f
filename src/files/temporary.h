// Temporary files. A writer locks its own, so one that is not locked has lost its writer.
#pragma once

#include <memory>
#include <utility>

#include "platform/files.h"

namespace tinyenc::files {

/// A file that is removed on destruction, unless it has been renamed.
class Temporary {
 public:
  /// A new, empty file.
  static Temporary in(const std::filesystem::path& folder);
  /// A second name for `file`, which keeps its contents after it is replaced. It is not locked,
  /// since an open file cannot be replaced everywhere; holding the folder's turn protects it.
  static Temporary linked_to(const std::filesystem::path& file);
  /// The file whose holder alone may replace several files of `folder`. This waits for it.
  static Temporary turn_in(const std::filesystem::path& folder);

  Temporary(Temporary&& other)
      : path_(std::exchange(other.path_, {})), lock_(std::move(other.lock_)) {}
  ~Temporary();

  const std::filesystem::path& path() const { return path_; }
  /// Puts the file in the place of `target`, and lets go of it.
  void rename_to(const std::filesystem::path& target);

 private:
  Temporary(std::filesystem::path path, std::unique_ptr<platform::File> lock)
      : path_(std::move(path)), lock_(std::move(lock)) {}

  std::filesystem::path path_;
  std::unique_ptr<platform::File> lock_;
};

/// Removes the temporary files that killed writers have left in a folder. It never fails.
void remove_abandoned(const std::filesystem::path& folder);

}  // namespace tinyenc::files
