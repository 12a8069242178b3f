#include "platform/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace tinyenc::platform {
namespace {

namespace fs = std::filesystem;

/// macOS refuses a transfer of 2 GiB.
constexpr std::size_t max_transfer = 1 << 30;

template <class SystemCall>
auto despite_signals(SystemCall call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

template <class SystemCall>
auto checked(const char* action, const fs::path& path, SystemCall call) {
  const auto result = despite_signals(call);
  if (result >= 0) return result;
  const std::error_code error(errno, std::generic_category());
  throw fs::filesystem_error(action, path, error);
}

int flush_to_disk(int descriptor) {
#ifdef F_FULLFSYNC
  // On macOS, fsync leaves the data in the drive's cache. Network file systems may refuse this.
  if (fcntl(descriptor, F_FULLFSYNC) == 0) return 0;
#endif
  return fsync(descriptor);
}

int flags_of(File::Mode mode) {
  // Without O_NONBLOCK, opening a pipe would wait for its other end.
  if (mode == File::Mode::Read) return O_RDONLY | O_NONBLOCK;
  if (mode == File::Mode::Update) return O_RDWR | O_NOFOLLOW;
  return O_RDWR | O_NOFOLLOW | O_CREAT | (mode == File::Mode::CreateNew ? O_EXCL : 0);
}

int opened(const fs::path& path, File::Mode mode) {
  return checked("cannot open", path,
                 [&] { return open(path.c_str(), flags_of(mode) | O_CLOEXEC, 0666); });
}

}  // namespace

File::File(fs::path path, Mode mode)
    : path_(std::move(path)), handle_(opened(path_, mode)), process_(getpid()) {
  if (mode == Mode::Share) fchmod(handle_, 0666);
}

File::~File() {
  // Closing alone would leave the lock with any process that was forked meanwhile.
  if (!is_inherited()) flock(handle_, LOCK_UN);
  close(handle_);
}

std::uint64_t File::size() const {
  struct stat status;
  checked("cannot read", path_, [&] { return fstat(handle_, &status); });
  return status.st_size;
}

std::size_t File::read_at(std::uint64_t offset, std::span<std::byte> bytes) const {
  std::size_t done = 0;
  for (std::size_t count = 1; count > 0 && done < bytes.size(); done += count) {
    count = checked("cannot read", path_, [&] {
      return pread(handle_, &bytes[done], std::min(bytes.size() - done, max_transfer),
                   offset + done);
    });
  }
  return done;
}

void File::write_at(std::uint64_t offset, std::span<const std::byte> bytes) {
  for (std::size_t done = 0; done < bytes.size();) {
    done += checked("cannot write", path_, [&] {
      return pwrite(handle_, &bytes[done], std::min(bytes.size() - done, max_transfer),
                    offset + done);
    });
  }
}

void File::sync() {
  checked("cannot write", path_, [&] { return flush_to_disk(handle_); });
}

File::Lock File::lock(bool waits) {
  const int operation = LOCK_EX | (waits ? 0 : LOCK_NB);
  if (despite_signals([&] { return flock(handle_, operation); }) == 0) return Lock::Taken;
  return errno == EWOULDBLOCK ? Lock::Busy : Lock::Unsupported;
}

bool File::is_at_its_path() const {
  struct stat opened, named;
  return fstat(handle_, &opened) == 0 && lstat(path_.c_str(), &named) == 0 &&
         opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

bool File::is_inherited() const { return getpid() != process_; }

std::intptr_t open_for_reading(const fs::path& path) { return opened(path, File::Mode::Read); }

void replace(const fs::path& from, const fs::path& to) {
  checked("cannot replace", to, [&] { return ::rename(from.c_str(), to.c_str()); });
}

void wait_until_replaceable(const fs::path&) {}

void sync_folder(const fs::path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return;
  flush_to_disk(descriptor);
  close(descriptor);
}

bool may_write(const fs::path& path) { return access(path.c_str(), W_OK) == 0; }

void copy_access_list(const fs::path&, const fs::path&) {}

std::string host_name() {
  char name[256] = {};
  gethostname(name, sizeof name - 1);
  return name;
}

}  // namespace tinyenc::platform
