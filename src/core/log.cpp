#include "core/log.h"

#include <memory>
#include <mutex>

namespace tinyenc {
namespace {

std::mutex mutex;
// Never destroyed: a callback may belong to an interpreter that is gone by then.
auto& current = *new std::shared_ptr<const LogCallback>;

}  // namespace

void set_log_callback(LogCallback callback) {
  auto next = callback ? std::make_shared<const LogCallback>(std::move(callback)) : nullptr;
  const std::lock_guard lock(mutex);
  current.swap(next);
}

void log(Severity severity, std::string_view message) {
  std::unique_lock lock(mutex);
  const auto callback = current;
  lock.unlock();
  if (callback) (*callback)(severity, message);
}

}  // namespace tinyenc
