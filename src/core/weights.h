// The weights that a network's layers compute with during one call, and where their gradient goes.
#pragma once

#include "core/backend.h"
#include "core/request.h"

namespace tinyenc {

/// They are the caller's own parameters, unless the network has gains. Then they are made once, in
/// the scratch, so that no loop over the points needs to know of gains.
class Weights {
 public:
  const void *values, *direction;
  DType dtype;
  void* gradient;  ///< null if none is wanted
  /// Along a direction in the parameters, the gains also need the gradient that has no direction.
  void* undirected_gradient = nullptr;

  Weights(const Network& network, const Request& request, Backend& backend, Scratch& scratch)
      : values(request.params.values),
        direction(request.direction.params),
        dtype(request.params.dtype),
        gradient(request.params.mode == GradientMode::Ignore ? nullptr : request.params.gradient),
        backend_(backend),
        job_{network, request.x.dtype, dtype, {values, direction}, {}} {
    if (!network.has_gains()) return;
    const std::size_t n_bytes = network.n_weights() * size_of(job_.real);
    const auto take = [&](bool is_needed) { return is_needed ? scratch.take(n_bytes) : nullptr; };
    job_.weights = {take(true), take(direction)};
    backend.run_weight_norm(job_);
    values = job_.weights.value;
    direction = job_.weights.tangent;
    dtype = job_.real;

    job_.gradient = gradient;
    job_.weights = {take(gradient), take(gradient && direction)};
    for (void* sums : {job_.weights.value, job_.weights.tangent}) {
      if (sums) backend.clear(sums, n_bytes);
    }
    gradient = direction ? job_.weights.tangent : job_.weights.value;
    if (direction) undirected_gradient = job_.weights.value;
  }

  /// Hands the weights' gradient on to the parameters, once every point has added to it.
  void finish() const {
    if (job_.gradient) backend_.run_weight_norm(job_);
  }

 private:
  Backend& backend_;
  WeightNormJob job_;
};

}  // namespace tinyenc
