// The passes that training adds to a model's own. Every array is float32, on the back end's device.
#pragma once

#include "tinyenc/math/loss.h"
#include "tinyenc/math/optimizer.h"
#include "tinyenc/view.h"

namespace tinyenc {

/// A long sum is first cut into this many partial sums at most. The cuts depend on its length
/// alone, so it has the same bits on every run.
inline constexpr int max_partial_sums = 1024;

/// What each term is multiplied by to make a loss the mean over a whole batch.
inline float weight_of_term(ConstView target) {
  return float(1 / (double(target.n_points) * double(target.n_features)));
}

struct LossOperands {
  math::LossKind kind;
  ConstView prediction, target;
  ConstView pdf;  ///< its data is null if there is none
  View gradient;  ///< may be the prediction itself, unless the loss is RelativeL2Luminance
  float weight;
};

/// A loss that a backward pass takes of the output that it computes anyway, so that no forward pass
/// need come first. That pass's `dy` is then the float32 target.
struct OwnLoss {
  math::LossKind kind;
  ConstView pdf;
  float weight;
  float* partial_sums;  ///< `max_partial_sums` values, which are added to

  LossOperands operands(ConstView prediction, ConstView target, View gradient) const {
    return {kind, prediction, target, pdf, gradient, weight};
  }
};

class TrainingBackend {
 public:
  virtual ~TrainingBackend() = default;

  /// Writes the gradient and the loss's partial sums, and returns how many of those there are.
  virtual int loss(const LossOperands& operands, float* partial_sums) = 0;
  virtual void sum(const float* partial_sums, int count, float* total) = 0;
  /// Takes the memory that a segment's update needs, while a failure still leaves no step half
  /// done.
  virtual void prepare_update(const math::Segment&) {}
  /// `scratch` holds `max_partial_sums` values, here and below.
  virtual void start_step(const math::StepStart& start, float* scratch) = 0;
  virtual void update(const math::Segment& segment, float* scratch) = 0;
};

}  // namespace tinyenc
