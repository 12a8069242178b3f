// Writing files so that a reader finds the old ones or the whole new ones.
#pragma once

#include <optional>
#include <vector>

#include "files/temporary.h"

namespace tinyenc::files {

/// A temporary file for each path of one result. Without a `commit`, nothing changes.
///
/// As when a file is opened, a symbolic link is written through, and an existing file keeps its
/// permissions. A failure throws `std::filesystem::filesystem_error` with the path that was given.
class Replacement {
 public:
  explicit Replacement(const std::vector<std::filesystem::path>& paths);

  /// The empty file to write for the path of that index.
  const std::filesystem::path& temporary(std::size_t index = 0) const {
    return parts_[index].temporary.path();
  }

  /// Waits for the disk, and then puts all the files in place, or none. Writers of several files
  /// take turns at this, so one writer's files are never left among another's.
  void commit();

 private:
  struct Part {
    std::filesystem::path given, target;
    std::optional<std::filesystem::perms> old_permissions;
    Temporary temporary;
  };

  void rename_together();

  std::vector<Part> parts_;
};

/// Runs `action`, and makes a failure of the file system name `path`, not a temporary file.
template <class Action>
auto writing(const std::filesystem::path& path, Action action) {
  try {
    return action();
  } catch (const std::filesystem::filesystem_error& error) {
    throw std::filesystem::filesystem_error("cannot write", path, error.code());
  }
}

}  // namespace tinyenc::files
