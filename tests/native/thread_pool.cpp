// Drives the thread pool as busy programs do, for ThreadSanitizer to watch. This program links no
// OpenMP library, which forces `parallel_for_beside_openmp` to fall back on the pool.
#include "cpu/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <thread>
#include <vector>

#include "platform/openmp.h"

namespace {

/// Whether a loop that would never end stops when its caller is asked to, leaving no task running.
bool stops_when_asked(decltype(tinyenc::cpu::parallel_for) run) {
  tinyenc::cpu::Watch watch([] { return true; });
  const tinyenc::cpu::WatchScope scope(&watch);
  const std::thread::id caller = std::this_thread::get_id();
  std::atomic<bool> has_helper = false;
  std::vector<int> visits(4);
  try {
    run(std::ssize(visits), 4, [&](std::int64_t task) {
      // The caller runs out of tasks, and must notice the request while it waits.
      const bool is_caller = std::this_thread::get_id() == caller;
      if (!is_caller) has_helper = true;
      while (!is_caller || !has_helper) {
        ++visits[task];
        tinyenc::cpu::interruption_point(1000);
      }
    });
  } catch (const tinyenc::cpu::Interrupted&) {
    return std::ranges::max(visits) > 0;
  }
  return false;
}

}  // namespace

int main() {
  if (tinyenc::platform::has_openmp()) {
    std::puts("an OpenMP library is loaded, so the fallback would go untested");
    return 1;
  }
  std::atomic<int> n_wrong = 0;
  const auto call_often = [&](int caller) {
    const auto run =
        caller % 2 ? tinyenc::cpu::parallel_for : tinyenc::cpu::parallel_for_beside_openmp;
    for (int round = 0; round < 500; ++round) {
      // Plain memory, so that a missing edge from a task to its caller shows as a race.
      std::vector<int> visits((caller + round) % 40);
      run(std::ssize(visits), 1 + round % 6, [&](std::int64_t task) {
        if (task % 4 == 0) std::this_thread::yield();
        ++visits[task];
      });
      n_wrong += std::count(visits.begin(), visits.end(), 1) != std::ssize(visits);
    }
    n_wrong += !stops_when_asked(run);
  };
  std::vector<std::thread> callers;
  for (int caller = 0; caller < 8; ++caller) callers.emplace_back(call_often, caller);
  for (std::thread& caller : callers) caller.join();
  std::printf("%d wrong\n", n_wrong.load());
  return n_wrong > 0;
}
