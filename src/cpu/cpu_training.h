#pragma once

#include "core/training_backend.h"

namespace tinyenc::cpu {

/// Writes one point's gradient, and returns its share of the loss.
double loss_of_point(const LossOperands& operands, std::int64_t point);

class CpuTraining final : public TrainingBackend {
 public:
  explicit CpuTraining(int n_threads) : n_threads_(n_threads) {}

  int loss(const LossOperands& operands, float* partial_sums) override;
  void sum(const float* partial_sums, int count, float* total) override;
  void start_step(const math::StepStart& start, float* scratch) override;
  void update(const math::Segment& segment, float* scratch) override;

 private:
  int n_threads_;
};

}  // namespace tinyenc::cpu
