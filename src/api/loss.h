#pragma once

#include "api/training_calls.h"
#include "config/reader.h"

namespace tinyenc {

/// An immutable description of a loss.
class Loss {
 public:
  /// Notes the config's problems in `report`.
  Loss(const config::Value& config, config::Report& report);

  const config::Value& canonical() const { return canonical_; }
  math::LossKind kind() const { return kind_; }
  /// Why the loss cannot take this many outputs; empty if it can.
  std::string objection_to(std::int64_t n_outputs) const;

  /// Checks the arrays of one evaluation. `pdf` has null data if there is none.
  LossOperands operands(ConstView prediction, ConstView target, ConstView pdf, View gradient) const;

  /// Writes the gradient, and the value to `sums[0]`. The rest of `sums` is scratch.
  static constexpr int n_sums = 1 + max_partial_sums;
  static void evaluate(const LossOperands& operands, float* sums, TrainingBackend& backend);

 private:
  math::LossKind kind_;
  config::Value canonical_;
};

}  // namespace tinyenc
