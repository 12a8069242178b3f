#include "cuda/launch/network_stages.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <utility>

#include "core/integers.h"

namespace tinyenc::cuda {
namespace {

/// A shape is taken if at least `resident_warps` of its warps fit a multiprocessor together. More
/// points a warp read the weights less often, and more warps hide more latency.
struct Candidate {
  int n_warps, row_blocks, resident_warps;
};

constexpr Candidate forward_shapes[] = {{4, 4, 12}, {4, 2, 12}, {8, 2, 8}, {8, 1, 8}, {4, 1, 4}};
constexpr Candidate backward_shapes[] = {{4, 2, 12}, {4, 1, 16}, {8, 1, 16}, {4, 2, 8},
                                         {8, 2, 8},  {8, 1, 8},  {4, 1, 8},  {4, 1, 4}};
/// For a table's reads, and for a batch that could not fill the GPU with larger tiles.
constexpr Candidate thin_shapes[] = {{4, 1, 8}, {8, 1, 8}, {4, 1, 4}};

constexpr int max_fused_width = 256;
constexpr int max_registers = 255, registers_per_multiprocessor = 1 << 16;
/// Every layer is unrolled, so this bounds the time to compile a kernel to a few seconds.
constexpr int max_instructions = 7000;

int blocks_in(std::int64_t count) { return static_cast<int>(divide_up(count, 16)); }
int tile_bytes(int n_rows, int n_blocks) { return n_rows * (16 * n_blocks + 8) * 2; }

/// Divides a gradient between the warps, and gives the blocks of each. A share of 2 x 2 blocks
/// reads as much as it multiplies, so smaller ones are avoided by dividing the points instead.
int divide_gradient(FusedLayer& layer, int n_warps, bool has_bias) {
  int n_rows = blocks_in(layer.n_outputs), n_columns = blocks_in(layer.n_inputs);
  const int most_blocks = n_rows * n_columns > 2 * n_warps ? 4 : 2;
  layer.row_warps = layer.column_warps = 1;
  while (layer.row_warps * layer.column_warps < n_warps && n_rows * n_columns > most_blocks) {
    const bool halves_rows = n_rows >= n_columns;
    (halves_rows ? layer.row_warps : layer.column_warps) *= 2;
    int& count = halves_rows ? n_rows : n_columns;
    count = (count + 1) / 2;
  }
  return n_rows * (n_columns + has_bias);
}

std::optional<FusedShape> try_shape(const Network& network, Stage stage, const FusedTask& task,
                                    Candidate candidate, const DeviceLimits& limits) {
  FusedShape shape{.n_warps = candidate.n_warps, .row_blocks = candidate.row_blocks};
  const int n_orders = 1 + task.is_directed, copies = n_orders * shape.row_blocks;
  const auto take = [&](int n_bytes) {
    return std::exchange(shape.shared_bytes, shape.shared_bytes + n_bytes);
  };
  const Layer& first = network.layers[stage.begin];
  const bool has_bias = first.bias_offset.has_value();

  // Registers and instructions are estimates. A block of 16-bit values takes 4, and one of sums 8.
  int sums = 0, in_flight = 0, held = 0, instructions = 0, mailbox_bytes = 0;
  std::array<int, 2> gradient_blocks = {0,
                                        task.pulls_back_encoding ? blocks_in(first.n_inputs) : 0};
  for (int l = stage.begin; l < stage.end; ++l) {
    const Layer& layer = network.layers[l];
    const int n_in = blocks_in(layer.n_inputs), n_out = blocks_in(network.width_of(l));
    FusedLayer& own = shape.layers[l - stage.begin];
    own = {.n_inputs = int(layer.n_inputs),
           .n_outputs = int(network.width_of(l)),
           .activation = int(layer.activation),
           .matrix_offset = int(layer.matrix_offset - first.matrix_offset),
           .bias_offset = int(layer.bias_offset.value_or(0) - first.bias_offset.value_or(0)),
           .weights_tile = take(tile_bytes(16 * n_out, n_in) + has_bias * 64 * n_out),
           .input_tile = 0,
           .kept_column = -1,
           .slopes_column = -1,
           .row_warps = 1,
           .column_warps = 1};
    if (task.wants_gradient || (task.encodes && l == stage.begin)) {
      own.input_tile = take(tile_bytes(n_orders * shape.block_points(), n_in));
    }
    const int per_value = math::is_curved(layer.activation) ? 20 : 1;
    instructions += copies * n_out * (8 * per_value + 2 * n_in * (task.is_backward ? 3 : 1));
    in_flight = std::max(in_flight, 4 * copies * (n_in + n_out));
    if (task.is_backward && l > 0) {
      const bool has_slopes = math::is_curved(network.layers[l - 1].activation);
      held += 4 * n_in * (has_slopes ? copies : task.wants_gradient ? 0 : shape.row_blocks);
    }
    if (task.wants_gradient) {
      const int n_blocks = divide_gradient(own, shape.n_warps, has_bias);
      const int n_shares = own.row_warps * own.column_warps;
      sums += 8 * n_blocks;
      shape.warps_share_points |= n_shares > 1;
      if (n_shares < shape.n_warps)
        mailbox_bytes = std::max(mailbox_bytes, n_shares * n_blocks * 1024);
      int& widest = gradient_blocks[(l - stage.begin) % 2];
      widest = std::max(widest, n_out);
    }
  }
  for (int parity = 0; parity < 2; ++parity) {
    if (gradient_blocks[parity] == 0) continue;
    shape.gradient_widths[parity] = 16 * gradient_blocks[parity];
    shape.gradient_tiles[parity] =
        take(tile_bytes(n_orders * shape.block_points(), gradient_blocks[parity]));
  }
  shape.shared_bytes = std::max(shape.shared_bytes, mailbox_bytes);

  const int for_addresses = task.is_backward ? 48 : 32;
  int registers = int(round_up(sums + held + in_flight + 8 * copies + for_addresses, 8));
  if (registers > max_registers + 1 || instructions > max_instructions) return {};
  if (task.encodes) registers = std::max(registers, sums + (task.reads_table ? 64 : 80));
  // The driver reserves 1 KiB of a multiprocessor's shared memory for each block.
  shape.resident_blocks = std::min(
      {registers_per_multiprocessor / (32 * shape.n_warps * std::min(registers, max_registers + 1)),
       (limits.shared_bytes + 1024) / (shape.shared_bytes + 1024), 32 / shape.n_warps});
  if (shape.resident_blocks * shape.n_warps < candidate.resident_warps) return {};
  return shape;
}

std::vector<Stage> cut(const Network& network, bool may_fuse, const FusedTask& task,
                       const DeviceLimits& limits) {
  // With room for more warps, shorter stages beat a long one that leaves most schedulers idle.
  const int fewest_warps = limits.shared_bytes > 128 << 10 ? 8 : 4;
  const auto fits = [&](int begin, int end) {
    const auto shape = fused_shape(network, {begin, end, true}, task, limits);
    return shape && shape->resident_blocks * shape->n_warps >= fewest_warps;
  };
  const int n_layers = network.n_layers();
  if (may_fuse && fits(0, n_layers)) return {{0, n_layers, true}};
  std::vector<Stage> stages;
  for (int begin = 0; begin < n_layers; begin = stages.back().end) {
    int end = begin;
    while (may_fuse && end < n_layers && fits(begin, end + 1)) ++end;
    stages.push_back({begin, std::max(end, begin + 1), end > begin});
  }
  return stages;
}

}  // namespace

std::optional<FusedShape> fused_shape(const Network& network, Stage stage, const FusedTask& task,
                                      const DeviceLimits& limits) {
  if (stage.end - stage.begin > max_stage_layers) return {};
  for (int l = stage.begin; l < stage.end; ++l) {
    if (std::max(network.layers[l].n_inputs, network.width_of(l)) > max_fused_width) return {};
  }
  if (const char* tune = std::getenv(task.is_backward ? "TUNE_B" : "TUNE_F")) {  // TUNING
    Candidate c{0, 0, 1};                                                        // TUNING
    int resident = 0;                                                            // TUNING
    std::sscanf(tune, "%d,%d,%d", &c.n_warps, &c.row_blocks, &resident);         // TUNING
    if (auto shape = try_shape(network, stage, task, c, limits);
        shape && shape->resident_blocks * c.n_warps >= 8) {  // TUNING
      if (resident)
        shape->resident_blocks = std::min(
            resident, (limits.shared_bytes + 1024) / (shape->shared_bytes + 1024));  // TUNING
      return shape;                                                                  // TUNING
    }  // TUNING
  }  // TUNING
  std::span<const Candidate> candidates = forward_shapes;
  if (task.wants_gradient) candidates = backward_shapes;
  if (task.reads_table || task.is_small_batch) candidates = thin_shapes;
  for (const Candidate candidate : candidates) {
    if (auto shape = try_shape(network, stage, task, candidate, limits)) return shape;
  }
  return {};
}

NetworkStages::NetworkStages(const Network& network, bool may_fuse, bool is_directed,
                             bool has_backward, const DeviceLimits& limits)
    : forward(cut(network, may_fuse, {.is_directed = is_directed}, limits)),
      columns(network.n_layers()) {
  if (has_backward) {
    backward =
        cut(network, may_fuse,
            {.is_backward = true, .is_directed = is_directed, .wants_gradient = true}, limits);
  }
  for (int l = 0; l + 1 < network.n_layers(); ++l) {
    const auto starts_next = [&](const Stage& stage) { return stage.begin == l + 1; };
    const auto take = [&] {
      return int(std::exchange(kept_width, kept_width + round_up(network.width_of(l), 16)));
    };
    const bool is_read_backward = std::ranges::any_of(backward, starts_next);
    if (is_read_backward || std::ranges::any_of(forward, starts_next)) columns[l].output = take();
    if (is_read_backward && math::is_curved(network.layers[l].activation))
      columns[l].slopes = take();
  }
}

}  // namespace tinyenc::cuda
