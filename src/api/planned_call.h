// A training loop makes the same call again and again, on arrays at other addresses.
#pragma once

#include <array>

#include "api/calls.h"

namespace tinyenc {

/// Keeps the plan of the latest call. All its calls have one model, device and set of types.
class PlannedCall {
 public:
  /// As `plan_workspace`, which it skips if that would check and find the same as the last time.
  std::size_t workspace_size(const Model& model, const Request& request, const Call& call);

 private:
  using Layouts = std::array<std::array<std::int64_t, 6>, 9>;

  Layouts layouts_ = {};
  std::size_t workspace_size_ = 0;
};

}  // namespace tinyenc
