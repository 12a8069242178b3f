#pragma once

#include <functional>
#include <vector>

#include "core/request.h"
#include "cuda/launch/cuda_training.h"

namespace tinyenc::cuda {

/// The back end of an optimizer's step whose tables' gradients are still to be scattered. It does
/// each scatter together with that table's update.
class TableStep final : public CudaTraining {
 public:
  static constexpr std::size_t n_counts = 1 << 19;
  /// Gives memory of at least that many bytes, which need not keep its contents.
  using Allocate = std::function<void*(std::size_t n_bytes)>;

  /// `counts` has `n_counts` zeros, and has them again after a whole step.
  TableStep(Launcher& launcher, std::vector<PostponedScatter> scatters, std::uint32_t* counts,
            Allocate allocate);

  void prepare_update(const math::Segment& segment) override;
  void update(const math::Segment& segment, float* scratch) override;

 private:
  std::vector<PostponedScatter> scatters_;  ///< those not yet done, in the order of their rows
  std::uint32_t* counts_;
  Allocate allocate_;
};

}  // namespace tinyenc::cuda
