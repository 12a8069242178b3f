#pragma once

#include "core/backend.h"

namespace tinyenc {

/// The arguments of any of the four operations, already checked.
struct Request {
  Operation operation;
  ConstView x;
  Params params;
  Direction direction = {};
  ConstView dy = {};
  std::optional<View> y = {};  ///< the output, or its derivative along `direction`
  std::optional<View> dx = {};
};

/// Runs a request as loops of a back end, with scratch from `call.workspace`.
void evaluate(const Plan& plan, const Request& request, const Call& call, Backend& backend);

/// The workspace that `evaluate` takes. Reads no array.
std::size_t workspace_size(const Plan& plan, const Request& request, const Call& call);

}  // namespace tinyenc
