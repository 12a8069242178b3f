// Checks a call and runs it on its device, for an encoding and a model alike.
#pragma once

#include <functional>

#include "core/network.h"
#include "core/request.h"

namespace tinyenc {

/// What a call evaluates.
struct Callee {
  const EncodingDescription& encoding;
  const Network& network;

  Callee(const Encoding& alone);
  Callee(const Model& model);

  std::int64_t n_output_dims() const {
    return network.layers.empty() ? encoding.n_output_dims : network.n_outputs;
  }
  std::uint64_t n_params() const { return network.n_params + encoding.n_params; }
};

/// Gives memory of at least that many bytes on the call's device. It is called once, even for
/// no bytes, after all checks and before any work.
using Allocate = std::function<void*(std::size_t n_bytes)>;

/// With `allocate`, the call gets exactly the workspace that it needs, in place of its own.
void run(Callee callee, const Request& request, Call call, const Allocate& allocate = {});

/// The two steps of `run`, for a caller that keeps plans. The first has all the checks.
std::size_t plan_workspace(Callee callee, const Request& request, const Call& call);
void run_planned(Callee callee, const Request& request, const Call& call);

/// The largest workspace that any request of this kind takes.
std::size_t largest_workspace(Callee callee, Operation operation, std::int64_t n_points,
                              DType input_dtype, GradientMode mode, const Call& call);

TapeLayout tape_layout(Callee callee, DType input_dtype, const Call& call);

void check_params_count(std::uint64_t expected, std::uint64_t found);

Request forward_request(ConstView x, const Params& params, View y);
Request jvp_request(ConstView x, const Params& params, const Direction& direction, View tangent);

}  // namespace tinyenc
