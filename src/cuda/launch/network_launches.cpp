// The order of a network's stages, and the small kernels around them.
#include <algorithm>
#include <cmath>

#include "core/integers.h"
#include "cuda/launch/cuda_training.h"
#include "cuda/launch/network_pass.h"

namespace tinyenc::cuda {
namespace {

/// Every leaf is inlined into the kernel, so this bounds the time to compile it.
constexpr std::size_t max_fused_leaves = 6;

/// A fused kernel reads all of a table's levels at once, where a pass of its own takes a few at a
/// time. That costs nothing if they stay in L2 together, or if few points read them.
bool gains_by_fusing(const TableLeaf& table, const NetworkJob& job, const DeviceLimits& limits) {
  if (table.n_levels() > max_levels_per_launch || table.n_inputs > 4) return false;
  const std::uint64_t table_bytes = table.n_params() * size_of(job.fused.operands.params_dtype);
  return table_bytes <= std::uint64_t(limits.l2_bytes / 4) || job.n_points <= 1 << 14;
}

/// Whether exactly one leaf reads each input, and can therefore overwrite its gradient.
bool divides_inputs(std::span<const FixedLeaf> leaves, std::int64_t n_inputs) {
  std::vector<int> n_readers(n_inputs);
  for (const FixedLeaf& leaf : leaves) {
    const LeafInputs& inputs = leaf.inputs;
    for (int k = 0; k < (inputs.is_mapped() ? inputs.map().n_inputs() : inputs.count); ++k) {
      ++n_readers[inputs.is_mapped() ? inputs.map().column(k) : inputs.first + k];
    }
  }
  return std::ranges::count(n_readers, 1) == n_inputs;
}

bool needs_other_outputs(math::LossKind kind) {
  return kind == math::LossKind::RelativeL2Luminance;
}

/// A loss's gradient grows with the square of an output's scale, and float16 has only one range for
/// all the outputs.
bool suits_float16(const Network& network) {
  constexpr double largest_ratio = 8;
  double smallest = INFINITY, largest = 0;
  for (const OutputUnit& unit : network.output_units) {
    if (unit.scale != 0) smallest = std::min(smallest, std::abs(unit.scale));
    largest = std::max(largest, std::abs(unit.scale));
  }
  return largest <= largest_ratio * smallest;
}

DType network_dtype(const Network& network, DType real, DType asked, const DeviceLimits& limits) {
  const bool has_tensor_cores =
      (asked == DType::Float16 && limits.architecture >= 75 && suits_float16(network)) ||
      (asked == DType::BFloat16 && limits.architecture >= 80);
  return real == DType::Float32 && has_tensor_cores ? asked : real;
}

}  // namespace

TapeLayout CudaBackend::kept_layout(const Network& network, DType real, DType asked) const {
  const DeviceLimits limits = launcher_.limits();
  const DType dtype = network_dtype(network, real, asked, limits);
  return {dtype, NetworkStages(network, dtype, true, false, true, limits).kept_width};
}

bool CudaBackend::fuses(const NetworkJob& job) const {
  const Plan& plan = *job.fused.plan;
  if (plan.tables.size() > 1 || plan.fixed.size() > max_fused_leaves) return false;
  if (!plan.tables.empty() && !gains_by_fusing(plan.tables[0], job, launcher_.limits()))
    return false;
  if (job.fused.dx.data && !divides_inputs(plan.fixed, job.fused.dx.n_features)) return false;
  Scratch unused = Scratch::measuring();
  return NetworkPass(job, launcher_, deterministic_, unused).has_room_for_encoding();
}

void CudaBackend::run_network(const NetworkJob& job, Scratch& scratch) {
  NetworkPass pass(job, launcher_, deterministic_, scratch);
  if (!job.loss || pass.can_take_loss()) return pass.run();

  // The loss is then a kernel of its own, between a forward and a backward pass.
  const auto take_outputs = [&] {
    return scratch.take(job.real, job.n_points, job.network.n_outputs);
  };
  const View y = take_outputs();
  const View dy = needs_other_outputs(job.loss->kind) ? take_outputs() : y;
  NetworkJob backward = job;
  backward.loss = {};
  backward.dy = {dy};
  if (const auto width = kept_layout(job.network, job.real, job.dtype).width; width > 0) {
    backward.kept = scratch.take(job.dtype, job.n_points, width);
  }
  NetworkJob forward = backward;
  forward.y = y;
  forward.dy = {};
  {
    const Scratch::Scope scope(scratch);
    run_network(forward, scratch);
  }
  if (!scratch.is_measuring()) {
    CudaTraining(launcher_).loss(job.loss->operands(y, job.dy.value, dy), job.loss->partial_sums,
                                 true);
  }
  run_network(backward, scratch);
}

// The fused kernels have no room for a second copy of the weights, to hold their direction.
NetworkPass::NetworkPass(const NetworkJob& job, Launcher& launcher, bool deterministic,
                         Scratch& scratch)
    : job_(job),
      network_(job.network),
      launcher_(launcher),
      limits_(launcher.limits()),
      deterministic_(deterministic),
      scratch_(scratch),
      stages_(network_, job.dtype, !job.params_direction, job.is_directed(),
              job.is_backward() || job.kept.data, limits_) {}

bool NetworkPass::has_room_for_encoding() const {
  // The gradients of a streamed network's matrices read the features from memory.
  if (stages_.streamed)
    return !job_.is_backward() && job_.fused.plan->tables.empty() && size_of(job_.dtype) == 2;
  const auto has_room = [&](Stage first, bool is_backward) {
    return !reads_features_from(first.end) && shape_of(first, is_backward);
  };
  return has_room(stages_.forward[0], false) &&
         (!job_.is_backward() || has_room(stages_.backward[0], true));
}

bool NetworkPass::can_take_loss() const {
  return stages_.backward.back().is_fused && !needs_other_outputs(job_.loss->kind);
}

void NetworkPass::run() {
  if (job_.is_directed() && job_.dtype == DType::Float16) scale_tangents();
  if (!network_.output_units.empty()) store_output_units();
  // A fused kernel rounds the features' tangents itself.
  const auto needs_rounded = [&](const Stage& stage) {
    return !stage.is_fused && network_.layers[stage.begin].n_from_encoding > 0;
  };
  const bool has_general_reader =
      std::ranges::any_of(stages_.forward, needs_rounded) ||
      (job_.is_backward() && std::ranges::any_of(stages_.backward, needs_rounded));
  features_ = job_.features;
  if (job_.is_directed() && size_of(job_.dtype) == 2 && has_general_reader) {
    features_.tangent = converted(features_.tangent, true);
  }
  kept_ = job_.kept.data ? Pair{job_.kept} : take_pair(stages_.kept_width);
  if (stages_.streamed) return run_streamed();

  // The last backward stage computes its own activations, and the tape holds those before it.
  const int n_forward = !job_.is_backward() ? network_.n_layers()
                        : job_.kept.data    ? 0
                                            : stages_.backward.back().begin;
  for (const Stage& stage : stages_.forward) {
    if (stage.begin < n_forward)
      forward({stage.begin, std::min(stage.end, n_forward), stage.is_fused});
  }
  if (!job_.is_backward()) return;

  std::int64_t widest = 0;
  for (const Stage& stage : stages_.backward) {
    widest = std::max(widest, network_.layers[stage.begin].n_from_previous);
  }
  Pair later = take_pair(stages_.backward.size() > 2 ? widest : 0), earlier = take_pair(widest);
  for (auto stage = stages_.backward.rbegin(); stage != stages_.backward.rend(); ++stage) {
    backward(*stage, later, earlier);
    std::swap(later, earlier);
  }
}

void NetworkPass::scale_tangents() {
  largest_tangent_ = static_cast<unsigned*>(scratch_.take(sizeof(unsigned)));
  clear(largest_tangent_, sizeof(unsigned));
  const ConstView params_direction{job_.params_direction, job_.params_dtype, 1,
                                   static_cast<std::int64_t>(network_.n_weights())};
  for (const ConstView& tangent : {job_.features.tangent, job_.dy.tangent, params_direction}) {
    if (tangent.data) launch_helper("find_largest", tangent, {}, largest_tangent_);
  }
}

void NetworkPass::store_output_units() {
  constexpr std::size_t units_per_launch = StoreArguments::capacity / 2;
  const std::vector<OutputUnit>& units = network_.output_units;
  const View stored = scratch_.take(job_.real, units.size(), 2);
  output_units_ = {stored.data, 1, units.size() > 1 ? 2 : 0};
  if (scratch_.is_measuring()) return;
  const Kernel kernel{
      "network_helpers.cuh", "store_values", StoreArguments::capacity, {{"to_type", job_.real}}};
  for (std::size_t first = 0; first < units.size(); first += units_per_launch) {
    StoreArguments arguments{{}, rows(stored, first, 1).data, 0};
    for (std::size_t i = first; i < std::min(units.size(), first + units_per_launch); ++i) {
      arguments.values[arguments.count++] = units[i].scale;
      arguments.values[arguments.count++] = units[i].offset;
    }
    launcher_.launch(kernel, {{1, 1, 1}}, &arguments);
  }
}

void NetworkPass::forward(Stage stage) {
  const Scratch::Scope scope(scratch_);
  stage.is_fused ? fused_forward(stage, shape_of(stage, false).value())
                 : layer_forward(stage.begin);
}

void NetworkPass::backward(Stage stage, const Pair& output_gradient, const Pair& input_gradient) {
  const Scratch::Scope scope(scratch_);
  if (!stage.is_fused) return layer_backward(stage.begin, output_gradient, input_gradient);
  fused_backward(stage, shape_of(stage, true).value(), output_gradient, input_gradient);
}

NetworkArguments NetworkPass::common_arguments() const {
  NetworkArguments arguments = {};
  set_pair(arguments.dfeatures, {job_.dfeatures.value, job_.dfeatures.tangent});
  arguments.y = array_of(job_.y);
  arguments.dy[0] = array_of(job_.dy.value);
  arguments.dy[1] = array_of(job_.dy.tangent);
  arguments.output_units = output_units_;
  arguments.largest_tangent = largest_tangent_;
  arguments.n_points = job_.n_points;
  arguments.loss_scale = job_.loss_scale;
  return arguments;
}

std::vector<Kernel::Constant> NetworkPass::common_constants(bool ends_network) const {
  const auto type_of = [&](ConstView view) { return ends_network ? type_or_none(view) : -1; };
  std::vector<Kernel::Constant> constants;
  constants.reserve(40);
  constants = {{"network_type", job_.dtype},
               {"params_type", job_.params_dtype},
               {"has_biases", network_.layers[0].bias_offset.has_value()},
               {"ends_network", ends_network},
               {"has_output_units", ends_network && !network_.output_units.empty()},
               {"y_type", type_of(job_.y)},
               {"dy_type", std::max(0, type_of(job_.dy.value))},
               {"dy_direction_type", type_of(job_.dy.tangent)}};
  return constants;
}

NetworkPass::Pair NetworkPass::take_pair(std::int64_t width) {
  const auto take = [&] { return scratch_.take(job_.dtype, job_.n_points, round_up(width, 16)); };
  return {take(), job_.is_directed() ? take() : View{}};
}

NetworkPass::Pair NetworkPass::kept_at(int column, std::int64_t width) const {
  if (column < 0) return {};
  return columns(kept_, column, width);
}

NetworkPass::Pair NetworkPass::input_of(int l) const {
  return l == 0 ? features_ : kept_at(stages_.columns[l - 1].output, network_.layers[l - 1].width);
}

View NetworkPass::converted(ConstView from, bool is_tangent) {
  const View to = scratch_.take(job_.dtype, from.n_points, round_up(from.n_features, 16));
  convert(from, to, is_tangent);
  return columns(to, 0, from.n_features);
}

void NetworkPass::convert(ConstView from, View to, bool is_tangent) {
  if (from.n_features > 0)
    launch_helper("convert", from, to, is_tangent ? largest_tangent_ : nullptr);
}

void NetworkPass::launch_helper(const char* entry, ConstView from, View to,
                                unsigned* largest_tangent) {
  if (scratch_.is_measuring()) return;
  const Kernel kernel{
      "network_helpers.cuh", entry, 256, {{"from_type", from.dtype}, {"to_type", to.dtype}}};
  const ConvertArguments arguments{array_of(from), matrix_of(to), largest_tangent, from.n_points,
                                   from.n_features};
  const std::int64_t n_blocks = std::min<std::int64_t>(
      divide_up(from.n_points * divide_up(from.n_features, 4), kernel.block_size),
      16 * limits_.n_multiprocessors);
  launcher_.launch(kernel, {{static_cast<unsigned>(n_blocks), 1, 1}}, &arguments);
}

void NetworkPass::clear(void* memory, std::size_t n_bytes) {
  if (!scratch_.is_measuring()) launcher_.clear(memory, n_bytes);
}

NetworkPass::GradientParts::GradientParts(NetworkPass& pass, View matrices, View biases,
                                          std::int64_t n_parts)
    : pass_(pass), matrices_(matrices), biases_(biases) {
  if (!pass.deterministic_ || !matrices.data || n_parts == 1) return;
  parts_ = pass.scratch_.take(matrices.dtype, n_parts, matrices.n_features + biases.n_features);
  pass.clear(parts_.data, n_parts * parts_.n_features * size_of(parts_.dtype));
}

GradientTarget NetworkPass::GradientParts::target() const {
  if (!parts_.data) return {matrices_.data, biases_.data, 0};
  return {parts_.data, offset_by(parts_.data, matrices_.n_features, parts_.dtype),
          parts_.n_features};
}

void NetworkPass::GradientParts::finish() const {
  if (!parts_.data) return;
  pass_.launch_helper("add_parts", columns(parts_, 0, matrices_.n_features), matrices_, nullptr);
  if (!biases_.data) return;
  pass_.launch_helper("add_parts", columns(parts_, matrices_.n_features, biases_.n_features),
                      biases_, nullptr);
}

}  // namespace tinyenc::cuda
