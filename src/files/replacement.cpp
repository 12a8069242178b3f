#include "files/replacement.h"

#include <set>

namespace tinyenc::files {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail(std::errc cause) {
  throw fs::filesystem_error("", std::make_error_code(cause));
}

/// Refusals for which the system has no message.
struct Refusal : std::error_category {
  enum Cause { NotRegular = 1, Twice };

  const char* name() const noexcept override { return "tinyenc"; }
  std::string message(int cause) const override {
    return cause == NotRegular ? "Not a regular file" : "Two files of one result have this name";
  }
  std::error_condition default_error_condition(int) const noexcept override {
    return std::errc::invalid_argument;
  }
};

[[noreturn]] void fail(Refusal::Cause cause) {
  static const Refusal category;
  throw fs::filesystem_error("", std::error_code(cause, category));
}

/// Follows symbolic links, even to a file that does not exist yet.
fs::path target_of(fs::path path) {
  if (path.empty()) fail(std::errc::no_such_file_or_directory);
  for (int n_links = 0; fs::is_symlink(path); ++n_links) {
    if (n_links == 40) fail(std::errc::too_many_symbolic_link_levels);
    path = path.parent_path() / fs::read_symlink(path);
  }
  if (!path.has_filename()) fail(std::errc::is_a_directory);
  return fs::canonical(fs::absolute(path).parent_path()) / path.filename();
}

/// Refuses what a rename would destroy though it was not meant to be replaced.
std::optional<fs::perms> permissions_of_existing(const fs::path& path) {
  const fs::file_status status = fs::status(path);
  if (!fs::exists(status)) return std::nullopt;
  if (fs::is_directory(status)) fail(std::errc::is_a_directory);
  if (!fs::is_regular_file(status)) fail(Refusal::NotRegular);
  if (!platform::may_write(path)) fail(std::errc::permission_denied);
  return status.permissions();
}

void set_permissions(const fs::path& path, std::optional<fs::perms> permissions) {
  std::error_code ignored;  // Not every file system has permissions.
  if (permissions) fs::permissions(path, *permissions, ignored);
}

}  // namespace

Replacement::Replacement(const std::vector<fs::path>& paths) {
  std::set<fs::path> folders, targets;
  for (const fs::path& path : paths) {
    writing(path, [&] {
      const std::optional<fs::perms> permissions = permissions_of_existing(path);
      const fs::path target = target_of(path), folder = target.parent_path();
      if (!targets.insert(target).second) fail(Refusal::Twice);
      // This comes first, since what a killed writer left may be what fills the disk.
      if (folders.insert(folder).second) remove_abandoned(folder);
      parts_.push_back({path, target, permissions, Temporary::in(folder)});
      // A private file's new contents must be private while they are written, too.
      if (permissions) {
        platform::copy_access_list(target, parts_.back().temporary.path());
        set_permissions(parts_.back().temporary.path(), *permissions | fs::perms::owner_all);
      }
    });
  }
}

void Replacement::commit() {
  std::set<fs::path> folders;
  for (const Part& part : parts_) {
    writing(part.given, [&] {
      platform::File file(part.temporary.path(), platform::File::Mode::Update);
      set_permissions(file.path(), part.old_permissions);
      file.sync();
    });
    folders.insert(part.target.parent_path());
  }
  if (parts_.size() == 1) {
    writing(parts_[0].given, [&] { parts_[0].temporary.rename_to(parts_[0].target); });
  } else if (!parts_.empty()) {
    rename_together();
  }
  parts_.clear();
  for (const fs::path& folder : folders) platform::sync_folder(folder);
}

void Replacement::rename_together() {
  const Temporary turn =
      writing(parts_[0].given, [&] { return Temporary::turn_in(parts_[0].target.parent_path()); });
  for (const Part& part : parts_) {
    writing(part.given, [&] { platform::wait_until_replaceable(part.target); });
  }

  // The old files get second names, so that a failure can be undone. That also makes the renames
  // follow each other within microseconds, since none of them has to free a file's blocks.
  std::vector<bool> existed;
  std::vector<std::optional<Temporary>> old(parts_.size());
  for (std::size_t i = 0; i < parts_.size(); ++i) {
    existed.push_back(fs::exists(parts_[i].target));
    try {
      if (existed[i]) old[i].emplace(Temporary::linked_to(parts_[i].target));
    } catch (const fs::filesystem_error&) {
      // Not every file system has hard links.
    }
  }

  std::size_t n_renamed = 0;
  try {
    for (Part& part : parts_) {
      writing(part.given, [&] { part.temporary.rename_to(part.target); });
      ++n_renamed;
    }
  } catch (const fs::filesystem_error&) {
    for (std::size_t i = 0; i < n_renamed; ++i) {
      if (old[i]) old[i]->rename_to(parts_[i].target);
      if (!existed[i]) fs::remove(parts_[i].target);
    }
    throw;
  }
}

}  // namespace tinyenc::files
