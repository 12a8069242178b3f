#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "tinyenc/view.h"

namespace tinyenc {

inline constexpr int cpu_device = -1;

/// Where and how one call runs. Every array of the call lives on `device`.
struct Call {
  /// `cpu_device`, or the index of a CUDA device.
  int device = cpu_device;
  /// A `cudaStream_t`. The call only queues work on it.
  void* stream = nullptr;
  /// Scratch memory on `device`, at any address, of at least `workspace_size` bytes.
  std::span<std::byte> workspace = {};
  /// A hard level-of-detail ratio for every Grid and Permuto inside.
  std::optional<float> max_level = {};
  /// Gives the same bits on every run. The CPU always does.
  bool deterministic = false;
  /// CPU threads; 0 is one for each core that the process may use.
  int n_threads = 0;

  // The rest concerns a `Model` that has a network.

  /// Float16 or BFloat16 lets a GPU round the network's matrices and activations to that type and
  /// use its tensor cores. Sums stay in float32. The CPU, and any call with float64 inputs,
  /// computes in the type of the inputs.
  DType network_dtype = DType::Float32;
  /// What gradients are multiplied by while they are in float16, so that small ones do not
  /// underflow. Results do not carry this factor.
  float loss_scale = 128;
  /// Optional memory, laid out as `Model::tape_layout` says. `forward` writes to it what the
  /// derivatives at the same inputs and parameters would otherwise compute again.
  View tape = {};
};

}  // namespace tinyenc
