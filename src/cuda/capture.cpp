#include "cuda/capture.h"

#include <chrono>
#include <list>
#include <mutex>
#include <thread>

#include "cuda/driver.h"

namespace tinyenc::cuda {
namespace {

constexpr unsigned destructor_is_not_awaited = 1, graph_takes_reference = 1;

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
  // The driver calls this once the graph and all its instances are destroyed and have ended. That
  // happens on a thread of its own, where CUDA may not be used.
  const auto lower = [](void* argument) {
    --**std::unique_ptr<Counter>(static_cast<Counter*>(argument));
  };
  void* const object =
      scope->create_user_object(new Counter(n_alive_), lower, 1, destructor_is_not_awaited);
  scope->retain_user_object(graph, object, 1, graph_takes_reference);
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
