// Lets a front end stop a long call on the CPU, as Python must on Ctrl-C.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <thread>

namespace tinyenc::cpu {

struct Interrupted : std::exception {};

/// Whether one call should stop. All the threads that work on the call share it.
class Watch {
 public:
  static constexpr std::chrono::milliseconds interval{100};

  /// `asks_to_stop` runs only on the thread that makes this, at most once an `interval`, and not
  /// before the call has lasted for one.
  explicit Watch(bool (*asks_to_stop)()) : asks_to_stop_(asks_to_stop) {}

  /// The watch over this thread's work, or null.
  static Watch* current();

  bool has_stopped() const { return has_stopped_.load(std::memory_order_relaxed); }
  /// `has_stopped`, after asking the front end if that is due.
  bool poll();

 private:
  bool (*asks_to_stop_)();
  const std::thread::id caller_ = std::this_thread::get_id();
  std::chrono::steady_clock::time_point due_ = {};
  std::atomic<bool> has_stopped_ = false;
};

/// Puts this thread's work under a watch while it lives. Null protects work that must not be left
/// half done.
class WatchScope {
 public:
  explicit WatchScope(Watch* watch);
  ~WatchScope();
  WatchScope(const WatchScope&) = delete;

 private:
  Watch* outer_;
};

/// Throws `Interrupted` if the call should stop. `work` is roughly the number of operations since
/// the last such point, or until the next: a short call adds up too few to read the clock.
void interruption_point(std::int64_t work);

}  // namespace tinyenc::cpu
