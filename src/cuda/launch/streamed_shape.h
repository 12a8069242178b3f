// The launch shapes of a network that is streamed: its activations stay in shared memory through
// all the layers, while its weights pass through in chunks.
#pragma once

#include <optional>

#include "core/network.h"
#include "cuda/driver.h"
#include "cuda/kernels/streamed_arguments.h"

namespace tinyenc::cuda {

/// Every hidden layer is computed at the width of the widest, so one loop serves them all.
struct StreamedShape {
  int n_teams;   ///< of four warps
  int n_slots;   ///< how many chunks are in shared memory or on their way
  int n_passes;  ///< over a layer's input, each for as many columns as the registers hold
  int n_groups;  ///< of columns in a pass
  /// The second is of the product that leaves the kernel: the outputs, or the features' gradient.
  ChunkShape hidden, end;
  int weight_bytes, chunk_bytes;  ///< of a chunk, without and with its biases
  int n_held_steps;               ///< of a layer's outputs and of the kernel's input
  int sign_bytes;                 ///< of a lane, for one point and one layer
  int n_sign_layers;              ///< whose signs it holds at once
  int shared_bytes;

  int pass_width() const { return n_groups * hidden.n_columns; }
};

struct StreamedShapes {
  StreamedShape forward, backward;
};

/// Nothing, unless the network gains by being streamed and fits the GPU in both directions.
std::optional<StreamedShapes> streamed_shapes(const Network& network, DType dtype,
                                              const DeviceLimits& limits);

}  // namespace tinyenc::cuda
