#include "cuda/capture.h"

#include <chrono>
#include <list>
#include <mutex>
#include <thread>

#include "cuda/driver.h"

namespace tinyenc::cuda {
namespace {

struct Held {
  Captures captures;
  std::shared_ptr<void> kept;
};

std::mutex mutex;
auto& held = *new std::list<Held>;  // At exit, the driver may have shut down before it.

}  // namespace

bool Captures::note(int device, void* stream) {
  const DeviceScope scope(device);
  void* const graph = scope.capturing_graph(stream);
  if (!graph) return false;
  using Counter = decltype(n_alive_);
  ++*n_alive_;
  scope.when_destroyed(graph, new Counter(n_alive_), [](void* argument) {
    const std::unique_ptr<Counter> counter(static_cast<Counter*>(argument));
    --**counter;
  });
  return true;
}

bool Captures::any_alive() const {
  for (int waited = 0; waited < 200 && may_be_alive(); ++waited) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return may_be_alive();
}

void hold_while_captured(int device, void* stream, std::shared_ptr<void> kept) {
  Captures captures;
  if (!captures.note(device, stream)) return;
  const std::lock_guard lock(mutex);
  held.push_back({captures, std::move(kept)});
}

void release_after_graphs() {
  std::list<Held> ended;  // Its destructors run after the lock is released.
  const std::lock_guard lock(mutex);
  for (auto next = held.begin(); next != held.end();) {
    const auto each = next++;
    if (!each->captures.may_be_alive()) ended.splice(ended.end(), held, each);
  }
}

}  // namespace tinyenc::cuda
