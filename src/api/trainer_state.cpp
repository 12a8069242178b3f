#include "api/trainer_state.h"

#include <algorithm>
#include <new>

#include "api/checks.h"
#include "api/graph_memory.h"
#include "core/integers.h"

namespace tinyenc {
namespace {

/// A batch touches nearly every row of a smaller table, or finds its state in L2.
constexpr std::uint64_t min_params_to_interleave = 1 << 23;
constexpr std::uint64_t values_per_piece = 1 << 20;

}  // namespace

std::size_t bytes_of(std::uint64_t n_floats) {
  if (n_floats > PTRDIFF_MAX / sizeof(float)) throw std::bad_alloc();
  return n_floats * sizeof(float);
}

TrainerState::TrainerState(const Optimizer& optimizer, std::uint64_t n_params, int device)
    : optimizer_(optimizer),
      n_params_(n_params),
      device_(device),
      interleaves_moments_(device != cpu_device && n_params >= min_params_to_interleave) {
  const auto zeros = [&](Buffer& buffer, std::uint64_t size) {
    clear_bytes(buffer.with_room_for(bytes_of(size)), bytes_of(size), {.device = device});
    return buffer.data();
  };
  arrays_.push_back({{"params", n_params}, params_.with_room_for(bytes_of(n_params)), false});
  const std::uint64_t n_counters = optimizer.n_counters();
  arrays_.push_back({{"counters", n_counters}, zeros(counters_, n_counters), false});
  for (const OptimizerArray& array : optimizer.arrays()) {
    const std::uint64_t size = array.n_rows * array.row_size;
    const bool is_interleaved = interleaves_moments_ && array.place_in_adam && size > 0;
    if (is_interleaved && *array.place_in_adam > 0) {
      addresses_.push_back(addresses_.back() + math::interleaved_run);
    } else {
      const std::uint64_t room = is_interleaved ? 3 * round_up(size, math::interleaved_run) : size;
      addresses_.push_back(zeros(buffers_.emplace_back(device), room));
    }
    arrays_.push_back({{array.name, size}, addresses_.back(), is_interleaved});
  }
  if (interleaves_moments_) piece_.with_room_for(bytes_of(values_per_piece));
}

std::vector<StateArray> TrainerState::arrays() const { return {arrays_.begin(), arrays_.end()}; }

const TrainerState::Array& TrainerState::find(std::string_view name) const {
  for (const Array& array : arrays_) {
    if (array.name == name) return array;
  }
  refuse("name", "an array of the trainer's state", std::string(name));
}

void TrainerState::check_size(std::string_view name, std::size_t n_bytes) const {
  const Array& array = find(name);
  if (n_bytes == bytes_of(array.size)) return;
  refuse(array.name.c_str(), std::to_string(bytes_of(array.size)) + " bytes",
         std::to_string(n_bytes));
}

void TrainerState::copy_moments(const Array& array, std::uint64_t first, std::uint64_t count,
                                float* plain, bool is_to_plain, const Call& call) {
  cuda::StreamLauncher launcher(device_, call.stream);
  cuda::CudaTraining(launcher).copy_moments(
      {array.values, plain, std::int64_t(first), std::int64_t(count), is_to_plain});
}

const void* TrainerState::data(std::string_view name, const Call& call) {
  if (name == "inference_params") return inference_params(call);
  const Array& array = find(name);
  if (!array.is_interleaved) return array.values;
  Buffer& copy = plain_copies_.try_emplace(array.name, device_).first->second;
  float* const plain = with_room_outside_capture(copy, bytes_of(array.size), call);
  copy_moments(array, 0, array.size, plain, true, call);
  return plain;
}

void TrainerState::read(std::string_view name, std::uint64_t first, std::span<std::byte> values,
                        const Call& call) {
  const bool is_inference = name == "inference_params";
  const Array& array = find(is_inference ? "params" : name);
  const std::uint64_t count = values.size() / sizeof(float);
  if (values.size() % sizeof(float) != 0 || first > array.size || count > array.size - first) {
    refuse(array.name.c_str(), "a part of its " + std::to_string(array.size) + " values",
           std::to_string(values.size()) + " bytes from value " + std::to_string(first) + " on");
  }
  if (!array.is_interleaved) {
    const float* const from = is_inference ? inference_params(call) : array.values;
    return copy_bytes(values.data(), from + first, values.size(), call);
  }
  for (std::uint64_t done = 0; done < count; done += values_per_piece) {
    const std::uint64_t size = std::min(values_per_piece, count - done);
    copy_moments(array, first + done, size, piece_.data(), true, call);
    copy_bytes(&values[bytes_of(done)], piece_.data(), bytes_of(size), call);
  }
}

void TrainerState::write(std::string_view name, std::span<const std::byte> values,
                         const Call& call) {
  check_size(name, values.size());
  const Array& array = find(name);
  if (!array.is_interleaved) return copy_bytes(array.values, values.data(), values.size(), call);
  for (std::uint64_t done = 0; done < array.size; done += values_per_piece) {
    const std::uint64_t size = std::min(values_per_piece, array.size - done);
    copy_bytes(piece_.data(), &values[bytes_of(done)], bytes_of(size), call);
    copy_moments(array, done, size, piece_.data(), false, call);
  }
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
