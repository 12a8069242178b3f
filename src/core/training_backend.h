// The passes that training adds to a model's own. Every array is float32, on the back end's device.
#pragma once

#include "tinyenc/math/loss.h"
#include "tinyenc/math/optimizer.h"
#include "tinyenc/view.h"

namespace tinyenc {

/// A long sum is first cut into this many partial sums at most. The cuts depend on its length
/// alone, so it has the same bits on every run.
inline constexpr int max_partial_sums = 1024;

struct LossOperands {
  math::LossKind kind;
  ConstView prediction, target;
  ConstView pdf;  ///< its data is null if there is none
  View gradient;  ///< may be the prediction itself, unless the loss is RelativeL2Luminance

  /// What each term is multiplied by to make the loss a mean.
  float weight() const { return float(1 / (double(target.n_points) * double(target.n_features))); }
};

class TrainingBackend {
 public:
  virtual ~TrainingBackend() = default;

  /// Writes the gradient and the loss's partial sums, and returns how many of those there are.
  virtual int loss(const LossOperands& operands, float* partial_sums) = 0;
  virtual void sum(const float* partial_sums, int count, float* total) = 0;
  /// `scratch` holds `max_partial_sums` values, here and below.
  virtual void start_step(const math::StepStart& start, float* scratch) = 0;
  virtual void update(const math::Segment& segment, float* scratch) = 0;
};

}  // namespace tinyenc
