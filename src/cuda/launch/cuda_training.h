#pragma once

#include "core/training_backend.h"
#include "cuda/launch/launcher.h"

namespace tinyenc::cuda {

class CudaTraining final : public TrainingBackend {
 public:
  explicit CudaTraining(Launcher& launcher) : launcher_(launcher) {}

  int loss(const LossOperands& operands, float* partial_sums) override {
    return loss(operands, partial_sums, false);
  }
  int loss(const LossOperands& operands, float* partial_sums, bool adds_to_sums);
  void sum(const float* partial_sums, int count, float* total) override;
  void start_step(const math::StepStart& start, float* scratch) override;
  void update(const math::Segment& segment, float* scratch) override;

  /// Makes the float16 copy that `update` then keeps up to date.
  void round_params(const float* params, void* half_params, std::int64_t size);

 private:
  Launcher& launcher_;
};

}  // namespace tinyenc::cuda
