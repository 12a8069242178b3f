// Keeps the plans of a model's latest calls, since a loop makes the same few calls over and over.
#pragma once

#include <array>
#include <vector>

#include "api/calls.h"

namespace tinyenc {

/// One thread at a time may ask it.
class Planner {
 public:
  explicit Planner(Model model) : model_(std::move(model)) {}

  const Model& model() const { return model_; }

  /// Checks a call, and gives the bytes of workspace with which `run_planned` takes it.
  std::size_t workspace_for(const Request& request, const Call& call);

 private:
  /// All that a plan can depend on, which is all of a call but its addresses and its values.
  using Shape = std::array<std::int64_t, 44>;
  struct Plan {
    Shape shape;
    std::size_t n_workspace_bytes;
  };

  static Shape shape_of(const Request& request, const Call& call);

  Model model_;
  std::vector<Plan> plans_;  ///< the oldest is first
};

}  // namespace tinyenc
