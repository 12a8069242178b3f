// What the evaluator asks of a back end's network.
#pragma once

#include "core/network.h"
#include "core/operands.h"
#include "core/training_backend.h"

namespace tinyenc {

/// An encoding that the back end has agreed to evaluate as a part of the network.
struct FusedEncoding {
  const Plan* plan = nullptr;
  Operands operands = {};
  int n_active_levels = 0;  ///< of the plan's one table, if it has one
  View features = {};       ///< also gets the encoding's output
  View dx = {};             ///< is overwritten with the gradient of the inputs
};

/// The passes between the parameters of a network with gains and the weights that its layers use.
/// If the parameters have a tangent, then so have the weights.
struct WeightNormJob {
  const Network& network;
  DType real;  ///< the type of `weights` and of `gradient`
  DType params_dtype;
  WithTangent<const void*> params;
  /// The matrices and the biases, laid out as in the parameters. Without a `gradient` they are
  /// written. With one, they hold their own gradient and are read.
  WithTangent<void*> weights;
  void* gradient = nullptr;  ///< of the parameters, to which the highest order is added
};

/// One pass over a batch that is not empty. With `dy` it is a backward pass, which first computes
/// again whatever `kept` does not hold. With `features.tangent`, every result is replaced by its
/// derivative along the direction.
struct NetworkJob {
  const Network& network;
  std::int64_t n_points;
  DType real;   ///< the type of sums and of gradients
  DType dtype;  ///< the type of the activations, as `Backend::kept_layout` chose it
  float loss_scale;

  /// The matrices and the biases. Any gains have been applied to them.
  const void* params = nullptr;
  const void* params_direction = nullptr;
  DType params_dtype = DType::Float32;

  /// The input is either `fused` or `features`, whose value has `dtype` and tangent `real`.
  FusedEncoding fused = {};
  WithTangent<ConstView> features = {};
  /// The back end's part of the tape, which a forward pass writes and a backward pass reads.
  View kept = {};

  View y = {};
  WithTangent<ConstView> dy = {};
  std::optional<OwnLoss> loss = {};
  void* gradient = nullptr;  ///< the gradient of `params`, which is added to
  WithTangent<View> dfeatures = {};

  bool is_directed() const { return features.tangent.data; }
  bool is_backward() const { return dy.value.data; }
  bool wants_input_gradient() const { return dfeatures.value.data || fused.dx.data; }

  /// A layer's matrix, without the rows that pad the output, in any array like the parameters.
  View matrix(int l, const void* all, DType type) const {
    const Layer& layer = network.layers[l];
    return {offset_by(all, layer.matrix_offset, type), type, layer.width, layer.n_inputs};
  }
  /// The same for its bias, as one row. It has null data if there is none.
  View bias(int l, const void* all, DType type) const {
    const auto& offset = network.layers[l].bias_offset;
    return {offset ? offset_by(all, *offset, type) : nullptr, type, 1, network.layers[l].width};
  }
};

}  // namespace tinyenc
