// How a network is cut into kernels. A stage is a run of layers that one fused kernel can hold, or
// a single layer that takes the general product. Only what lies between stages goes to memory.
#pragma once

#include <array>
#include <optional>

#include "core/integers.h"
#include "core/network.h"
#include "cuda/driver.h"
#include "cuda/kernels/arguments.h"
#include "cuda/launch/streamed_shape.h"

namespace tinyenc::cuda {

inline constexpr int max_stage_layers = 12;

/// A kernel pads the previous layer's outputs to whole blocks, and the features come after that.
inline std::int64_t padded_inputs(const Layer& layer) {
  return round_up(layer.n_from_previous, 16) + layer.n_from_encoding;
}

/// Whether three products on the tensor cores beat one on the ordinary cores. On RTX cards, the two
/// kinds of core are equally fast in float32.
inline bool has_fast_tf32(const DeviceLimits& limits) {
  return limits.architecture == 80 || (limits.architecture >= 90 && limits.architecture < 110);
}

struct Stage {
  int begin, end;
  bool is_fused;
};

/// What a fused kernel has to do, as far as that takes registers or shared memory.
struct FusedTask {
  DType dtype = DType::Float16;
  bool is_backward = false;
  bool is_directed = false;
  bool wants_gradient = false;
  bool encodes = false;
  bool reads_table = false;
  bool pulls_back_encoding = false;
  int staged_inputs = 0;         ///< those of a point, if they are to be copied ahead of their use
  bool is_small_batch = false;   ///< one that could not fill the GPU with large tiles
  bool has_wide_inputs = false;  ///< which a forward pass spends most of its time waiting for
};

/// A fused kernel's launch shape and the layout of its shared memory.
struct FusedShape {
  int n_warps = 0;
  int row_blocks = 0;      ///< a warp takes 16 times this many points at once
  int blocks_at_once = 1;  ///< the 16 x 16 blocks of a row whose sums are in registers together
  int resident_blocks = 0;
  int shared_bytes = 0;
  int team_warps = 1;    ///< the warps that divide a matrix's gradient between them
  int input_stage = -1;  ///< where the next points' inputs are copied to, in bytes
  /// The two tiles that gradients alternate between, for even and for odd layers.
  std::array<int, 2> gradient_tiles = {}, gradient_widths = {};
  std::array<FusedLayer, max_stage_layers> layers = {};

  int block_points() const { return n_warps * row_blocks * 16; }
};

/// The best shape for a stage, if any fits the GPU.
std::optional<FusedShape> fused_shape(const Network& network, Stage stage, const FusedTask& task,
                                      const DeviceLimits& limits);

/// The stages of a pass, and the columns of the one array that holds what lies between them.
struct NetworkStages {
  struct Columns {
    int output = -1, slopes = -1;
  };

  std::vector<Stage> forward, backward;
  std::vector<Columns> columns;  ///< for each layer
  std::int64_t kept_width = 0;
  /// If this is set, each direction has one stage, which is streamed.
  std::optional<StreamedShapes> streamed;

  /// Without `has_backward` there are no backward stages, and nothing is kept for them.
  NetworkStages(const Network& network, DType dtype, bool may_fuse, bool is_directed,
                bool has_backward, const DeviceLimits& limits);

 private:
  void stream(const Network& network, DType dtype, bool has_backward);
};

}  // namespace tinyenc::cuda
