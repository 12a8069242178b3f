// The options of one call: its device, its stream, its scratch memory and its precision.
#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "tinyenc/view.h"

namespace tinyenc {

/// The value of `device` that stands for the CPU. GPUs are numbered from 0, as CUDA numbers them.
inline constexpr int cpu_device = -1;

/// Where and how one call runs. The default, `Call{}`, runs on all cores of the CPU, and
/// `Call{.device = 0, .stream = stream}` runs on the first GPU.
struct Call {
  /// Where the call runs and all its arrays live: `cpu_device`, or the index of a CUDA device.
  int device = cpu_device;
  /// The `cudaStream_t` of a call on a GPU. The call queues its work there and does not wait.
  void* stream = nullptr;
  /// Scratch memory on `device`, with at least the number of bytes that `workspace_size` gives for
  /// this call. It may start at any address.
  std::span<std::byte> workspace = {};
  /// Turns off the finer levels of every Grid and Permuto, which then give zeros. It is a ratio:
  /// level `l`, counted from 0, is on if `l <= max_level * n_levels`. By default it is the model's
  /// own `max_level()`.
  std::optional<float> max_level = {};
  /// Whether a GPU must give the same bits on every run. The CPU always does.
  bool deterministic = false;
  /// The number of CPU threads. With 0, there is one for each core that the process may use.
  int n_threads = 0;
  /// The type of a network's arithmetic. `Float16` or `BFloat16` lets a GPU round the matrices and
  /// the activations to that type and use its tensor cores, while sums stay in float32. The CPU,
  /// and any call with float64 inputs, computes in the type of the inputs.
  DType network_dtype = DType::Float32;
  /// What a network's gradients are multiplied by while they are in float16, so that small ones do
  /// not underflow. The results do not carry this factor.
  float loss_scale = 128;
  /// Optional memory for a model that has a network, laid out as `Model::tape_layout` says.
  /// `forward` writes to it what the derivatives at the same inputs and parameters would otherwise
  /// compute again.
  View tape = {};
};

}  // namespace tinyenc
