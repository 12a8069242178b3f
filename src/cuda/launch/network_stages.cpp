#include "cuda/launch/network_stages.h"

#include <algorithm>
#include <span>
#include <utility>

namespace tinyenc::cuda {
namespace {

/// A shape is taken if at least `resident_warps` of its warps fit a multiprocessor together. More
/// points a warp read the weights less often, and more warps hide more latency.
struct Candidate {
  int n_warps, row_blocks, resident_warps;
  int blocks_at_once = 1;
  int team_warps = n_warps;
};

constexpr Candidate forward_shapes[] = {{4, 4, 12}, {4, 2, 12}, {8, 2, 8}, {8, 1, 8}, {4, 1, 4}};
constexpr Candidate backward_shapes[] = {{4, 2, 12}, {4, 1, 16}, {8, 1, 16}, {4, 2, 8},
                                         {8, 2, 8},  {8, 1, 8},  {4, 1, 8},  {4, 1, 4}};
/// Hopper's instructions read the weights once for four warps, so they need fewer points a warp.
constexpr Candidate hopper_forward_shapes[] = {{4, 2, 16, 4},  {8, 2, 16, 4},  {8, 1, 16, 8},
                                               {16, 1, 16, 8}, {12, 1, 12, 8}, {8, 1, 8, 8},
                                               {8, 1, 8, 2},   {4, 1, 4, 2}};
constexpr Candidate hopper_backward_shapes[] = {{4, 2, 16, 4},   {12, 1, 12, 4, 4}, {8, 1, 16, 4},
                                                {8, 1, 8, 4, 4}, {8, 1, 8, 4},      {8, 1, 8, 2},
                                                {8, 1, 8, 2, 4}, {4, 1, 4, 2}};
constexpr Candidate float_forward_shapes[] = {{4, 2, 12}, {4, 1, 16}, {8, 1, 16},
                                              {4, 1, 8},  {8, 1, 8},  {4, 1, 4}};
constexpr Candidate float_backward_shapes[] = {{4, 1, 12}, {4, 1, 8}, {8, 1, 8}, {4, 1, 4}};
/// These come first where many warps matter most.
constexpr Candidate thin_shapes[] = {{4, 1, 8, 4}, {8, 1, 8, 4}};
/// With the weights in shared memory only once, every warp has room to copy its inputs ahead.
constexpr Candidate hopper_staging_shapes[] = {{16, 1, 16, 4}, {8, 1, 8, 4}};
/// Few large blocks hold few copies of the weights, which leaves more of L1 for a table's rows.
constexpr Candidate hopper_table_shapes[] = {{24, 1, 24, 4}, {4, 1, 8, 4}, {8, 1, 8, 4}};

constexpr int max_fused_width = 256;
/// Up to this width, the trips to memory that fusing saves outweigh even slow float32 products.
constexpr int max_slow_float_width = 96;
constexpr int max_registers = 255, registers_per_multiprocessor = 1 << 16;
/// Every layer is unrolled, so this bounds the time to compile a kernel to a few seconds.
constexpr int max_instructions = 7000;

int blocks_in(std::int64_t count) { return static_cast<int>(divide_up(count, 16)); }
bool is_float(const FusedTask& task) { return task.dtype == DType::Float32; }
bool uses_warpgroups(const FusedTask& task, const DeviceLimits& limits) {
  return limits.architecture == 90 && !is_float(task);
}

/// Divides a gradient between the warps, and gives the blocks of each. A share of 2 x 2 blocks
/// reads as much as it multiplies, so smaller ones are avoided by dividing the points instead.
int divide_gradient(FusedLayer& layer, int n_warps, bool has_bias, bool on_hopper) {
  int n_rows = blocks_in(layer.n_outputs),
      n_columns = blocks_in(layer.n_from_previous + layer.n_from_encoding);
  if (on_hopper && n_rows % 4 == 0 && n_columns % (n_warps / 4) == 0) {
    layer.row_warps = 4;
    layer.column_warps = n_warps / 4;
    return n_rows / 4 * (n_columns / layer.column_warps + has_bias);
  }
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
  const bool on_hopper = uses_warpgroups(task, limits);
  const int value_bytes = int(size_of(task.dtype)), piece_registers = 2 * value_bytes;
  const auto take_tile = [&](int n_blocks) {
    return take(n_orders * shape.block_points() * n_blocks * (is_float(task) ? 64 : 36));
  };
  if (on_hopper) shape.blocks_at_once = candidate.blocks_at_once;
  // Float32 splits each block of its input once, so it sums a whole row at a time.
  if (is_float(task)) shape.blocks_at_once = blocks_in(2 * max_fused_width);
  const Layer& first = network.layers[stage.begin];
  const bool has_bias = first.bias_offset.has_value();

  // Registers and instructions are estimates. A block of sums takes 8 registers.
  int sums = 0, in_flight = 0, held = 0, instructions = 0, mailbox_bytes = 0;
  std::array<int, 2> gradient_blocks = {0,
                                        task.pulls_back_encoding ? blocks_in(first.n_inputs) : 0};
  for (int l = stage.begin; l < stage.end; ++l) {
    const Layer& layer = network.layers[l];
    const int n_in = blocks_in(layer.n_inputs), n_out = blocks_in(layer.width);
    FusedLayer& own = shape.layers[l - stage.begin];
    own = {.n_from_previous = int(layer.n_from_previous),
           .n_from_encoding = int(layer.n_from_encoding),
           .n_outputs = int(layer.width),
           .matrix_offset = int(layer.matrix_offset - first.matrix_offset),
           .bias_offset = int(layer.bias_offset.value_or(0) - first.bias_offset.value_or(0)),
           .weights_tile = take(256 * value_bytes * n_out * n_in + has_bias * 64 * n_out),
           .input_tile = 0,
           .kept_column = -1,
           .slopes_column = -1,
           .row_warps = 1,
           .column_warps = 1};
    if (task.wants_gradient || (task.encodes && l == stage.begin)) {
      own.input_tile = take_tile(n_in);
    }
    const int per_value = math::is_curved(layer.activation) ? 20 : 1;
    const int per_product = is_float(task) ? 20 * copies + 26 : 2 * copies;
    instructions +=
        n_out * (8 * per_value * copies + per_product * n_in * (task.is_backward ? 3 : 1));
    const auto product_registers = [&](int n_from, int n_to) {
      if (is_float(task))
        return 8 * copies * (n_from + n_to) + (task.is_backward ? 32 : 16 * copies + 16);
      return 4 * copies * (n_from + n_to + std::min(n_to, shape.blocks_at_once));
    };
    const int held_before = held;
    if (task.is_backward && l > 0) {
      const bool has_slopes = math::is_curved(network.layers[l - 1].activation);
      held += piece_registers * blocks_in(layer.n_from_previous) *
              (has_slopes            ? copies
               : task.wants_gradient ? 0
                                     : shape.row_blocks);
    }
    // What a layer holds for the way back is not yet there in the earlier layers.
    if (is_float(task)) in_flight -= held - held_before;
    in_flight = std::max({in_flight, product_registers(n_in, n_out),
                          task.is_backward ? product_registers(n_out, n_in) : 0});
    if (task.wants_gradient) {
      const int n_blocks = divide_gradient(own, candidate.team_warps, has_bias, on_hopper);
      const int n_shares = own.row_warps * own.column_warps;
      sums += 8 * n_blocks;
      if (n_shares > 1) shape.team_warps = candidate.team_warps;
      if (n_shares < shape.n_warps)
        mailbox_bytes = std::max(mailbox_bytes, n_shares * n_blocks * 1024);
      int& widest = gradient_blocks[(l - stage.begin) % 2];
      widest = std::max(widest, n_out);
    }
  }
  // The features, or their gradient, stay in registers between the layers that read them.
  if (network.n_feature_readers(stage.begin, stage.end) > 1) {
    held += piece_registers * copies * blocks_in(network.n_features());
  }
  for (int parity = 0; parity < 2; ++parity) {
    if (gradient_blocks[parity] == 0) continue;
    shape.gradient_widths[parity] = 16 * gradient_blocks[parity];
    shape.gradient_tiles[parity] = take_tile(gradient_blocks[parity]);
  }
  shape.shared_bytes = std::max(shape.shared_bytes, mailbox_bytes);

  int for_addresses = 32;
  if (task.is_backward) for_addresses = is_float(task) ? 24 : on_hopper ? 40 : 44;
  int registers = int(round_up(sums + held + in_flight + for_addresses, 8));
  // The estimate is a little high for narrow layers, and a second team is worth a close fit.
  const int tolerated = candidate.team_warps < candidate.n_warps && in_flight <= 48 ? 8 : 0;
  if (registers > max_registers + 1 + tolerated || instructions > max_instructions) return {};
  if (task.encodes) registers = std::max(registers, sums + (task.reads_table ? 64 : 80));
  // The driver reserves 1 KiB of a multiprocessor's shared memory for each block.
  const auto blocks_that_fit = [&](int more_bytes) {
    return (limits.shared_bytes + 1024) / (shape.shared_bytes + more_bytes + 1024);
  };
  shape.resident_blocks = std::min(
      {registers_per_multiprocessor / (32 * shape.n_warps * std::min(registers, max_registers + 1)),
       blocks_that_fit(0), 32 / shape.n_warps});
  if (shape.resident_blocks * shape.n_warps < candidate.resident_warps) return {};
  const int stage_bytes = 4 * task.staged_inputs * shape.block_points();
  if (stage_bytes > 0 && blocks_that_fit(stage_bytes) * shape.n_warps >= candidate.resident_warps) {
    shape.resident_blocks = std::min(shape.resident_blocks, blocks_that_fit(stage_bytes));
    shape.input_stage = take(stage_bytes);
  }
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
  const bool has_tensor_cores =
      size_of(task.dtype) == 2 || (is_float(task) && limits.architecture >= 80);
  if (!has_tensor_cores || stage.end - stage.begin > max_stage_layers) return {};
  for (int l = stage.begin; l < stage.end; ++l) {
    const Layer& layer = network.layers[l];
    if (std::max({layer.n_from_previous, layer.n_from_encoding, layer.width}) > max_fused_width)
      return {};
    if (is_float(task) && !has_fast_tf32(limits) && layer.width > max_slow_float_width) return {};
  }
  std::span<const Candidate> candidates = forward_shapes;
  if (task.wants_gradient) candidates = backward_shapes;
  if (uses_warpgroups(task, limits)) candidates = hopper_forward_shapes;
  if (uses_warpgroups(task, limits) && task.wants_gradient) candidates = hopper_backward_shapes;
  if (is_float(task)) candidates = float_forward_shapes;
  if (is_float(task) && task.wants_gradient) candidates = float_backward_shapes;
  const bool waits_for_inputs = task.has_wide_inputs && !task.is_backward;
  std::span<const Candidate> preferred;
  if (task.reads_table || task.is_small_batch || waits_for_inputs) preferred = thin_shapes;
  if (waits_for_inputs && task.staged_inputs > 0 && !task.is_small_batch &&
      uses_warpgroups(task, limits))
    preferred = hopper_staging_shapes;
  if (task.reads_table && !task.is_backward && !task.is_small_batch &&
      uses_warpgroups(task, limits))
    preferred = hopper_table_shapes;
  for (const auto list : {preferred, candidates}) {
    for (const Candidate candidate : list) {
      if (auto shape = try_shape(network, stage, task, candidate, limits)) return shape;
    }
  }
  return {};
}

NetworkStages::NetworkStages(const Network& network, DType dtype, bool may_fuse, bool is_directed,
                             bool has_backward, const DeviceLimits& limits)
    : forward(cut(network, may_fuse, {.dtype = dtype, .is_directed = is_directed}, limits)),
      columns(network.n_layers()) {
  if (has_backward) {
    backward = cut(
        network, may_fuse,
        {.dtype = dtype, .is_backward = true, .is_directed = is_directed, .wants_gradient = true},
        limits);
  }
  if (may_fuse && std::max(forward.size(), backward.size()) > 1)
    streamed = streamed_shapes(network, dtype, limits);
  if (streamed) {
    stream(network, dtype, has_backward);
    return;
  }
  for (int l = 0; l + 1 < network.n_layers(); ++l) {
    const auto starts_next = [&](const Stage& stage) { return stage.begin == l + 1; };
    const auto take = [&] {
      return int(std::exchange(kept_width, kept_width + round_up(network.layers[l].width, 16)));
    };
    const bool is_read_backward = std::ranges::any_of(backward, starts_next);
    if (is_read_backward || std::ranges::any_of(forward, starts_next)) columns[l].output = take();
    if (is_read_backward && math::is_curved(network.layers[l].activation))
      columns[l].slopes = take();
  }
}

void NetworkStages::stream(const Network& network, DType dtype, bool has_backward) {
  forward = {{0, network.n_layers(), false}};
  if (!has_backward) return;
  backward = forward;
  const auto take = [&](std::int64_t width) {
    return int(std::exchange(kept_width, kept_width + width));
  };
  const std::span hidden(network.layers.begin(), network.layers.end() - 1);
  for (int l = 0; const Layer& layer : hidden)
    columns[l++].output = take(round_up(layer.width, 16));
  for (int l = 0; const Layer& layer : hidden) {
    columns[l++].slopes =
        take(math::is_curved(layer.activation)
                 ? round_up(layer.width, 16)
                 : 4 * streamed->forward.sign_bytes / std::int64_t(size_of(dtype)));
  }
  // Rows that start at whole cache lines move fastest.
  kept_width = round_up(kept_width, 128 / size_of(dtype));
}

}  // namespace tinyenc::cuda
