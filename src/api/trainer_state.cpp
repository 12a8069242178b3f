#include "api/trainer_state.h"

#include <new>

#include "api/checks.h"
#include "api/graph_memory.h"

namespace tinyenc {

std::size_t bytes_of(std::uint64_t n_floats) {
  if (n_floats > PTRDIFF_MAX / sizeof(float)) throw std::bad_alloc();
  return n_floats * sizeof(float);
}

TrainerState::TrainerState(const Optimizer& optimizer, std::uint64_t n_params, int device)
    : optimizer_(optimizer),
      n_params_(n_params),
      params_(device),
      counters_(device),
      inference_copy_(device) {
  const auto zeros = [&](Buffer& buffer, std::uint64_t size) {
    clear_bytes(buffer.with_room_for(bytes_of(size)), bytes_of(size), {.device = device});
    return buffer.data();
  };
  params_.with_room_for(bytes_of(n_params));
  zeros(counters_, optimizer.n_counters());
  for (const OptimizerArray& array : optimizer.arrays()) {
    addresses_.push_back(zeros(buffers_.emplace_back(device), array.n_rows * array.row_size));
  }
}

std::vector<std::pair<StateArray, void*>> TrainerState::arrays() const {
  std::vector<std::pair<StateArray, void*>> all = {
      {{"params", n_params_}, params()}, {{"counters", optimizer_.n_counters()}, counters()}};
  for (std::size_t i = 0; const OptimizerArray& array : optimizer_.arrays()) {
    all.push_back({{array.name, array.n_rows * array.row_size}, addresses_[i++]});
  }
  return all;
}

void* TrainerState::find(std::string_view name, std::optional<std::size_t> n_bytes) const {
  for (const auto& [array, data] : arrays()) {
    if (array.name != name) continue;
    if (!n_bytes || n_bytes == bytes_of(array.size)) return data;
    refuse(array.name.c_str(), std::to_string(bytes_of(array.size)) + " bytes",
           std::to_string(*n_bytes));
  }
  refuse("name", "an array of the trainer's state", std::string(name));
}

const float* TrainerState::inference_params(const Call& call) {
  const std::vector<InferenceRange>& ranges = optimizer_.inference_ranges();
  if (ranges.empty()) return params();
  if (ranges.front().size == n_params_) return addresses_[ranges.front().array];
  float* const copy = with_room_outside_capture(inference_copy_, bytes_of(n_params_), call);
  copy_bytes(copy, params(), bytes_of(n_params_), call);
  for (const auto& [array, first_param, size] : ranges) {
    copy_bytes(copy + first_param, addresses_[array], bytes_of(size), call);
  }
  return copy;
}

void TrainerState::spread_params(const Call& call) {
  for (std::size_t i = 0; const OptimizerArray& array : optimizer_.arrays()) {
    for (std::uint64_t row = 0; array.first_param && row < array.n_rows; ++row) {
      copy_bytes(addresses_[i] + row * array.row_size, params() + *array.first_param,
                 bytes_of(array.row_size), call);
    }
    ++i;
  }
}

}  // namespace tinyenc
