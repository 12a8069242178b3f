// Checks a call and runs it on its device, for an encoding and a model alike.
#pragma once

#include <functional>

#include "core/network.h"
#include "core/request.h"

namespace tinyenc {

/// Gives memory of at least that many bytes on the call's device. It is called once, even for
/// no bytes, after all checks and before any work.
using Allocate = std::function<void*(std::size_t n_bytes)>;

/// With `allocate`, the call gets exactly the workspace that it needs, in place of its own.
void run(const AnyModel& model, const Request& request, Call call, const Allocate& allocate = {});

/// The two steps of `run`, for a caller that keeps plans. The first has all the checks.
std::size_t plan_workspace(const AnyModel& model, const Request& request, const Call& call);
void run_planned(const AnyModel& model, const Request& request, const Call& call);

Request forward_request(ConstView x, const Params& params, View y);

}  // namespace tinyenc
