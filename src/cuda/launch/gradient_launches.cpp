// The gradients of several large matrices in one launch.
#include <algorithm>

#include "core/integers.h"
#include "cuda/launch/network_pass.h"

namespace tinyenc::cuda {
namespace {

/// Starting a block and adding its sums to memory take about as long as this many points.
constexpr std::int64_t block_overhead = 512;
constexpr int most_rounds = 4;

/// How many points a block takes, so that the last of them ends soonest.
std::int64_t best_share(std::int64_t n_points, int n_tiles, const DeviceLimits& limits) {
  std::int64_t best = 0, least_time = 0;
  for (int n_rounds = 1; n_rounds <= most_rounds; ++n_rounds) {
    const int n_shares = std::max(1, n_rounds * limits.n_multiprocessors / n_tiles);
    const std::int64_t share = round_up(divide_up(n_points, n_shares), 64);
    const std::int64_t time =
        divide_up(n_shares * n_tiles, limits.n_multiprocessors) * (share + block_overhead);
    if (best == 0 || time < least_time) best = share, least_time = time;
  }
  return best;
}

}  // namespace

void NetworkPass::matrix_gradients(int begin, std::span<const Pair> output_gradients,
                                   std::int64_t first_point) {
  const int n_orders = 1 + job_.is_directed();
  if (output_gradients.size() * 2 * n_orders > GradientArguments::capacity) {
    const int half = int(output_gradients.size() / 2);
    matrix_gradients(begin, output_gradients.first(half), first_point);
    return matrix_gradients(begin + half, output_gradients.subspan(half), first_point);
  }
  GradientArguments arguments{common_arguments()};
  arguments.n_points = output_gradients[0].value.n_points;
  arguments.parts_per_share = n_orders;
  View matrices = rows(job_.matrix(begin, job_.gradient, job_.real), 0, 1);
  View biases = job_.bias(begin, job_.gradient, job_.real);
  const Layer& first = network_.layers[begin];
  int n_tiles = 0;
  for (int l = begin; const Pair& gradient : output_gradients) {
    const Layer& layer = network_.layers[l];
    const auto matrix_offset = std::int64_t(layer.matrix_offset - first.matrix_offset);
    const auto bias_offset =
        std::int64_t(layer.bias_offset.value_or(0) - first.bias_offset.value_or(0));
    const auto add = [&](const Pair& input, std::int64_t first_column, std::int64_t n_columns) {
      // A tangent is the sum of two products, and the first one's left factor is the bias's.
      for (int part = 0; part < n_orders && n_columns > 0; ++part) {
        const ConstView left = part + 1 < n_orders ? gradient.tangent : gradient.value;
        const ConstView right = rows(part > 0 ? input.tangent : input.value, first_point, 0);
        arguments.products[arguments.n_products++] = {
            .left = left.data,
            .right = right.data,
            .left_stride = int(left.point_stride),
            .right_stride = int(right.point_stride),
            .n_rows = int(layer.width),
            .n_columns = int(n_columns),
            .matrix_offset = matrix_offset + first_column,
            .bias_offset = part == 0 && first_column == 0 ? bias_offset : -1,
            .matrix_stride = int(layer.n_inputs),
            .first_tile = n_tiles,
            .part = part};
        n_tiles += int(divide_up(layer.width, GradientArguments::tile_rows) *
                       divide_up(n_columns * size_of(job_.dtype), GradientArguments::tile_bytes));
      }
    };
    add(input_of(l++), 0, layer.n_from_previous);
    add(features_, layer.n_from_previous, layer.n_from_encoding);
    matrices.n_features = matrix_offset + layer.width * layer.n_inputs;
    biases.n_features = bias_offset + layer.width;
  }
  arguments.share_points = int(best_share(arguments.n_points, n_tiles, limits_));
  const std::int64_t n_shares = divide_up(arguments.n_points, arguments.share_points);

  const Scratch::Scope scope(scratch_);
  const GradientParts parts(*this, matrices, biases, n_shares * n_orders);
  if (scratch_.is_measuring()) return;
  arguments.gradient = parts.target();
  // Float32 has the two parts of its right factor there, and 16 bits have both factors.
  const bool is_float = job_.dtype == DType::Float32;
  const int n_stages = is_float ? 5 : 4, stage_bytes = is_float ? (32 << 10) + 8 : 48 << 10;
  Kernel kernel{"matrix_gradients.cuh", "matrix_gradients", 256, common_constants(false)};
  kernel.constants.insert(kernel.constants.end(),
                          {{"directed", job_.is_directed()}, {"n_stages", n_stages}});
  kernel.resident_blocks = 1;
  launcher_.launch(kernel,
                   {{unsigned(n_tiles), unsigned(n_shares), 1}, unsigned(n_stages * stage_bytes)},
                   &arguments);
  parts.finish();
}

}  // namespace tinyenc::cuda
