#pragma once

#include "core/training_backend.h"
#include "cuda/kernels/training_arguments.h"
#include "cuda/launch/launcher.h"

namespace tinyenc::cuda {

/// Whether every array of the segment can be taken 16 bytes at a time.
bool moves_in_fours(const math::Segment& segment);
/// A kernel that takes `width` parameters a thread through the segment's stack of optimizers.
Kernel updating_kernel(const char* header, const char* entry, const math::Segment& segment,
                       int width, const DeviceLimits& limits);

class CudaTraining : public TrainingBackend {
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
  void copy_moments(const MomentsArguments& arguments);

 protected:
  /// Takes the parameters from `begin` up to `end`, which may be none.
  void update_range(const math::Segment& segment, std::int64_t begin, std::int64_t end);

  Launcher& launcher_;
};

}  // namespace tinyenc::cuda
