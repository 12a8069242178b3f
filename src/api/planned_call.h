// A call that is described once and then made many times, as a training loop does.
#pragma once

#include "api/calls.h"

namespace tinyenc {

/// All that differs between two calls of one plan. An array that the request lacks is null.
struct Placement {
  std::int64_t n_points;
  void *x, *params, *tape, *y, *dy, *dx, *gradient, *along_x, *along_params, *along_dy;
};

/// One thread at a time may move it, and a copy is cheap.
class PlannedCall {
 public:
  /// Checks the call, and plans its workspace.
  PlannedCall(Model model, const Request& request, const Call& call);

  int device() const { return call_.device; }
  std::size_t workspace_size() const { return workspace_size_; }

  /// Points it at other arrays of the same types and strides. If it throws, nothing has changed.
  void move_to(const Placement& placement);
  /// For dense results in fresh memory, where small pages can cost as much as the work itself.
  void advise_huge_pages() const;
  void run(std::span<std::byte> workspace) const;

 private:
  Model model_;
  Request request_;
  Call call_;
  std::size_t workspace_size_;
  std::optional<std::uint64_t> alignments_;  ///< of the latest placement
};

}  // namespace tinyenc
