#pragma once

#include <vector>

#include "core/operands.h"
#include "core/training_backend.h"
#include "tinyenc/encoding.h"

namespace tinyenc {

struct TableLeaf;

/// The arguments of a `Backend::scatter` that is left to the caller. They last as long as the
/// call's workspace.
struct PostponedScatter {
  const TableLeaf* leaf;
  int n_active;
  Operands operands;
  ConstView dy;
  void* gradient;
};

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
  /// If this is not null, a backward pass may list scatters here in place of running them.
  std::vector<PostponedScatter>* postponed = nullptr;
  OrderHint order = {};

  bool is_directed() const {
    return operation == Operation::Jvp || operation == Operation::DoubleBackward;
  }
  bool wants_gradients() const { return dx || params.mode != GradientMode::Ignore; }
};

/// The request for some of its points.
inline Request rows(Request request, std::int64_t first, std::int64_t count) {
  request.x = rows(request.x, first, count);
  request.dy = rows(request.dy, first, count);
  if (request.loss) request.loss->pdf = rows(request.loss->pdf, first, count);
  for (auto* view : {&request.y, &request.dx}) {
    if (*view) **view = rows(**view, first, count);
  }
  for (auto* view : {&request.direction.x, &request.direction.dy}) {
    if (*view) **view = rows(**view, first, count);
  }
  return request;
}

}  // namespace tinyenc
