#pragma once

#include "api/device_memory.h"
#include "api/optimizer.h"
#include "tinyenc/trainer.h"

namespace tinyenc {

/// Throws `std::bad_alloc` if a size cannot count them, as for an Average over very many steps.
std::size_t bytes_of(std::uint64_t n_floats);

/// The arrays that a run needs in order to go on: the parameters, the counters and the optimizer's.
/// All but the parameters start as zeros.
class TrainerState {
 public:
  /// `optimizer` must outlive this, and may change only to one that fits the same state.
  TrainerState(const Optimizer& optimizer, std::uint64_t n_params, int device);

  float* params() const { return params_.data(); }
  std::uint32_t* counters() const { return counters_.data<std::uint32_t>(); }
  std::span<float* const> of_optimizer() const { return addresses_; }

  std::vector<std::pair<StateArray, void*>> arrays() const;
  /// Refuses an unknown name, and any size but the array's own.
  void* find(std::string_view name, std::optional<std::size_t> n_bytes = {}) const;

  const float* inference_params(const Call& call);
  /// Copies the parameters into each array of the optimizer that starts as their copy.
  void spread_params(const Call& call);

 private:
  const Optimizer& optimizer_;
  std::uint64_t n_params_;
  Buffer params_, counters_, inference_copy_;
  std::vector<Buffer> buffers_;
  std::vector<float*> addresses_;  ///< of those buffers
};

}  // namespace tinyenc
