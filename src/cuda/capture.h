// What a CUDA graph has captured must outlive it, so these tell when a graph is gone.
#pragma once

#include <atomic>
#include <memory>

namespace tinyenc::cuda {

/// Counts the graphs that have captured one thing, for as long as they can be replayed.
class Captures {
 public:
  /// If `stream` is being captured, counts its graph and returns true.
  bool note(int device, void* stream);
  /// The driver reports a graph's end a moment late, so this waits that moment before it says yes.
  /// Ask it only before a refusal, and never on every step.
  bool any_alive() const;
  /// The same with no waiting. It may still count a graph that has just been destroyed.
  bool may_be_alive() const { return n_alive_->load() > 0; }

 private:
  std::shared_ptr<std::atomic<int>> n_alive_ = std::make_shared<std::atomic<int>>(0);
};

/// If `stream` is being captured, keeps `kept` for as long as its graph can be replayed.
void hold_while_captured(int device, void* stream, std::shared_ptr<void> kept);

/// Drops what was held for graphs that are gone. The driver's own thread may not free memory, so
/// whoever allocates or frees such memory calls this, outside a capture.
void release_after_graphs();

}  // namespace tinyenc::cuda
