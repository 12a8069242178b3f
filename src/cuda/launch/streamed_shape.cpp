#include "cuda/launch/streamed_shape.h"

#include <algorithm>

#include "core/integers.h"
#include "tinyenc/math/activation.h"

namespace tinyenc::cuda {
namespace {

/// A pass's sums take half of a thread's registers.
constexpr int max_pass_width = 256;
/// Up to this many bytes of a point's layer, a few fused kernels in a row are faster.
constexpr int widest_unstreamed = 256;
constexpr int most_slots = 8;

struct Candidate {
  int n_teams, chunk_steps, fewest_slots;
};

/// Three teams keep the tensor cores busy, but have registers for one pass of 16-bit values alone.
/// Two do nearly as well with longer chunks.
constexpr Candidate candidates[] = {{3, 1, 4}, {2, 2, 4}, {2, 1, 3}};

std::optional<StreamedShape> shape_for(const Network& network, int width, bool is_backward,
                                       DType dtype, const DeviceLimits& limits) {
  const std::int64_t n_inputs = is_backward ? network.n_outputs : network.n_features();
  const std::int64_t n_ends = is_backward ? network.n_features() : network.n_outputs;
  const bool adds_biases = !is_backward && network.layers[0].bias_offset;
  const bool is_float = dtype == DType::Float32;
  const int step_terms = step_bytes / int(size_of(dtype));
  // Float32 sums a group of columns apart, before it adds them to the pass's sums.
  const int max_columns = is_float ? max_pass_width / 2 : max_pass_width;
  if (width > 2 * max_columns || n_ends > max_columns) return {};
  const int n_parts = int(divide_up(width, max_columns));
  const int n_columns = int(round_up(divide_up(width, n_parts), step_terms));

  StreamedShape shape = {};
  shape.n_passes = is_float ? 1 : n_parts;
  shape.n_groups = is_float ? n_parts : 1;
  shape.hidden.n_columns = n_columns;
  const int hidden_steps = n_parts * n_columns / step_terms;
  shape.n_held_steps = hidden_steps + int(divide_up(n_inputs, step_terms));
  shape.sign_bytes = int(round_up(hidden_steps, 8));
  shape.n_sign_layers = math::is_curved(network.layers[0].activation) ? 0 : 1 + is_backward;
  const std::int64_t point_bytes =
      std::int64_t(shape.n_held_steps) * step_bytes + 4 * shape.n_sign_layers * shape.sign_bytes;
  const int end_columns = int(round_up(n_ends, 16));
  const auto bias_bytes = int(round_up(4 * std::max(shape.pass_width(), end_columns), 128));
  for (const auto [n_teams, chunk_steps, fewest_slots] : candidates) {
    if (n_teams > 2 && (is_float || n_parts > 1)) continue;
    if (chunk_steps > 1 && is_float) continue;
    shape.n_teams = n_teams;
    shape.hidden.n_steps = chunk_steps;
    shape.end = {end_columns,
                 std::clamp(n_columns * chunk_steps / end_columns, 1, is_float ? 2 : 4)};
    shape.weight_bytes =
        std::max(n_columns * chunk_steps, end_columns) * step_bytes * (1 + is_float);
    shape.chunk_bytes = shape.weight_bytes + adds_biases * bias_bytes;
    const int slot_bytes = shape.chunk_bytes + 16;
    const std::int64_t held_bytes = n_teams * team_rows * point_bytes;
    shape.n_slots =
        int(std::min<std::int64_t>((limits.shared_bytes - held_bytes) / slot_bytes, most_slots));
    shape.shared_bytes = int(held_bytes) + shape.n_slots * slot_bytes;
    if (shape.n_slots >= fewest_slots) return shape;
  }
  return {};
}

}  // namespace

std::optional<StreamedShapes> streamed_shapes(const Network& network, DType dtype,
                                              const DeviceLimits& limits) {
  static_assert(StreamedArguments::max_layers > max_hidden_layers);
  if (limits.architecture != 90 || dtype == DType::Float64) return {};
  int width = 0;
  for (const Layer& layer : network.layers) width = std::max(width, int(layer.n_from_previous));
  if (width * int(size_of(dtype)) <= widest_unstreamed) return {};
  const auto forward = shape_for(network, width, false, dtype, limits);
  const auto backward = shape_for(network, width, true, dtype, limits);
  if (!forward || !backward) return {};
  return StreamedShapes{*forward, *backward};
}

}  // namespace tinyenc::cuda
