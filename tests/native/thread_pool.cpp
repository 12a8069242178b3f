// Drives the thread pool as busy programs do, for ThreadSanitizer to watch. This program links no
// OpenMP library, which forces `parallel_for_beside_openmp` to fall back on the pool.
#include "cpu/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <thread>
#include <vector>

#include "cpu/openmp.h"

int main() {
  if (tinyenc::cpu::has_openmp_threads()) {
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
  };
  std::vector<std::thread> callers;
  for (int caller = 0; caller < 8; ++caller) callers.emplace_back(call_often, caller);
  for (std::thread& caller : callers) caller.join();
  std::printf("%d wrong\n", n_wrong.load());
  return n_wrong > 0;
}
