#pragma once

#include "core/training_backend.h"
#include "tinyenc/encoding.h"

namespace tinyenc {

/// The arguments of any of the four operations.
struct Request {
  Operation operation;
  ConstView x;
  Params params;
  Direction direction = {};
  ConstView dy = {};
  std::optional<View> y = {};  ///< the output, or its derivative along `direction`
  std::optional<View> dx = {};
  std::optional<OwnLoss> loss = {};  ///< only for the backward pass of a model with a network

  bool is_directed() const {
    return operation == Operation::Jvp || operation == Operation::DoubleBackward;
  }
  bool wants_gradients() const { return dx || params.mode != GradientMode::Ignore; }
};

}  // namespace tinyenc
