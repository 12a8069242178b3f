#pragma once

#include <map>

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

  /// As in `math::Segment`.
  bool interleaves_moments() const { return interleaves_moments_; }

  std::vector<StateArray> arrays() const;
  /// These four refuse an unknown name, and a size or a part that the array does not have.
  void check_size(std::string_view name, std::size_t n_bytes) const;
  const void* data(std::string_view name, const Call& call);
  void read(std::string_view name, std::uint64_t first, std::span<std::byte> values,
            const Call& call);
  void write(std::string_view name, std::span<const std::byte> values, const Call& call);

  const float* inference_params(const Call& call);
  /// Copies the parameters into each array of the optimizer that starts as their copy.
  void spread_params(const Call& call);

 private:
  struct Array : StateArray {
    float* values;
    bool is_interleaved;
  };

  const Array& find(std::string_view name) const;
  void copy_moments(const Array& array, std::uint64_t first, std::uint64_t count, float* plain,
                    bool is_to_plain, const Call& call);

  const Optimizer& optimizer_;
  std::uint64_t n_params_;
  int device_;
  bool interleaves_moments_;
  Buffer params_{device_}, counters_{device_}, inference_copy_{device_};
  std::vector<Buffer> buffers_;
  std::vector<float*> addresses_;  ///< of the optimizer's arrays
  std::vector<Array> arrays_;
  /// Interleaved arrays pass through the first in pieces, and `data` gives them whole in the
  /// second.
  Buffer piece_{device_};
  std::map<std::string, Buffer> plain_copies_;
};

}  // namespace tinyenc
