#include "files/temporary.h"

#include <chrono>
#include <random>

#include "platform/environment.h"

namespace tinyenc::files {
namespace {

namespace fs = std::filesystem;
using platform::File;

constexpr std::string_view prefix = ".tinyenc-", suffix = ".tmp";
constexpr std::string_view turn_name = ".tinyenc-lock.tmp";
/// A network file system may not show the locks of other machines, so their files must be old too.
constexpr std::chrono::hours age_of_abandoned_elsewhere{24};
/// Listing all of a folder would make filling it with files take quadratic time.
constexpr int max_entries_searched = 10'000;

std::string hexadecimal(std::uint32_t number) {
  std::string digits(8, '0');
  for (int i = 7; i >= 0; --i, number >>= 4) digits[i] = "0123456789abcdef"[number & 15];
  return digits;
}

std::string prefix_of_this_machine() {
  std::uint32_t hash = 0;
  for (const unsigned char c : platform::host_name()) hash = hash * 0x01000193 + c;
  return std::string(prefix) + hexadecimal(hash) + '-';
}

std::string new_name() {
  std::random_device random;
  return prefix_of_this_machine() + hexadecimal(random()) + hexadecimal(random()) +
         std::string(suffix);
}

/// Whether `name` is `example` with other hexadecimal digits, so that no user's file is taken.
bool is_named_like(std::string_view name, std::string_view example) {
  const auto is_digit = [](char c) { return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'f'); };
  if (name.size() != example.size() || !name.starts_with(prefix)) return false;
  for (std::size_t i = prefix.size(); i < name.size(); ++i) {
    if (is_digit(example[i]) ? !is_digit(name[i]) : name[i] != example[i]) return false;
  }
  return true;
}

/// Null if the file was taken for an abandoned one, or given up, before it could be locked.
std::unique_ptr<File> locked(const fs::path& path, File::Mode mode) {
  auto file = std::make_unique<File>(path, mode);
  const bool is_ours = file->lock(/*waits=*/true) != File::Lock::Taken || file->is_at_its_path();
  return is_ours ? std::move(file) : nullptr;
}

bool is_locked(const fs::path& path) {
  return fs::exists(path) &&
         File(path, File::Mode::Update).lock(/*waits=*/false) == File::Lock::Busy;
}

void remove_unless_locked(const fs::path& path) {
  File file(path, File::Mode::Update);
  if (file.lock(/*waits=*/false) == File::Lock::Taken && file.is_at_its_path()) fs::remove(path);
}

}  // namespace

Temporary Temporary::in(const fs::path& folder) {
  while (true) {
    const fs::path path = folder / new_name();
    if (auto file = locked(path, File::Mode::CreateNew)) return {path, std::move(file)};
  }
}

Temporary Temporary::linked_to(const fs::path& file) {
  const fs::path path = file.parent_path() / new_name();
  fs::create_hard_link(file, path);
  return {path, nullptr};
}

Temporary Temporary::turn_in(const fs::path& folder) {
  const fs::path path = folder / turn_name;
  while (true) {
    if (auto file = locked(path, File::Mode::Share)) return {path, std::move(file)};
  }
}

Temporary::~Temporary() {
  std::error_code ignored;
  if (!path_.empty() && !(lock_ && lock_->is_inherited())) fs::remove(path_, ignored);
}

void Temporary::rename_to(const fs::path& target) {
  platform::replace(path_, target);
  path_.clear();
  lock_.reset();
}

void remove_abandoned(const fs::path& folder) {
  const std::string example = new_name(), own_prefix = prefix_of_this_machine();
  std::error_code error;
  fs::directory_iterator entry(folder, error);
  for (int i = 0; i < max_entries_searched && entry != end(entry); ++i, entry.increment(error)) {
    const std::string name = platform::text_of(entry->path().filename());
    if (name != turn_name && !is_named_like(name, example)) continue;
    try {
      if (is_locked(folder / turn_name)) return;
      const auto age = fs::file_time_type::clock::now() - entry->last_write_time();
      if (name == turn_name || name.starts_with(own_prefix) || age > age_of_abandoned_elsewhere) {
        remove_unless_locked(entry->path());
      }
    } catch (const fs::filesystem_error&) {
      // Another writer has removed it first, or it belongs to another user.
    }
  }
}

}  // namespace tinyenc::files
