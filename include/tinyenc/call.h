#pragma once

#include <cstddef>
#include <optional>
#include <span>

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
};

}  // namespace tinyenc
