#include "cpu/interruption.h"

#include <utility>

namespace tinyenc::cpu {
namespace {

constexpr std::int64_t work_between_polls = 1 << 20;

thread_local struct {
  Watch* watch = nullptr;
  std::int64_t work = 0;
} own;

}  // namespace

Watch* Watch::current() { return own.watch; }

bool Watch::poll() {
  using Clock = std::chrono::steady_clock;
  if (!has_stopped() && std::this_thread::get_id() == caller_ && Clock::now() >= due_) {
    const bool is_first = due_ == Clock::time_point{};
    // The front end may make calls of its own, which are no part of this one.
    const WatchScope unwatched(nullptr);
    if (!is_first && asks_to_stop_()) has_stopped_ = true;
    due_ = Clock::now() + interval;
  }
  return has_stopped();
}

WatchScope::WatchScope(Watch* watch) : outer_(std::exchange(own.watch, watch)) {}

WatchScope::~WatchScope() { own.watch = outer_; }

void interruption_point(std::int64_t work) {
  if (!own.watch || (own.work += work) < work_between_polls) return;
  own.work = 0;
  if (own.watch->poll()) throw Interrupted();
}

}  // namespace tinyenc::cpu
