// Temporary files. A writer locks its own, so one that is not locked has lost its writer.
#pragma once

#include <memory>

#include "platform/files.h"

namespace tinyenc::files {

/// A locked file that is removed on destruction, unless it has been renamed.
class Temporary {
 public:
  /// A new, empty file.
  static Temporary in(const std::filesystem::path& folder);
  /// A second name for `file`, which keeps its contents after it is replaced.
  static Temporary linked_to(const std::filesystem::path& file);
  /// The file whose holder alone may replace several files of `folder`. This waits for it.
  static Temporary turn_in(const std::filesystem::path& folder);

  Temporary(Temporary&&) = default;
  ~Temporary();

  const std::filesystem::path& path() const { return path_; }

 private:
  Temporary(std::filesystem::path path, std::unique_ptr<platform::File> lock)
      : path_(std::move(path)), lock_(std::move(lock)) {}

  std::filesystem::path path_;
  std::unique_ptr<platform::File> lock_;
};

/// Removes the temporary files that killed writers have left in a folder. It never fails.
void remove_abandoned(const std::filesystem::path& folder);

}  // namespace tinyenc::files
