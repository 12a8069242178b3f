// The kernels that take a run of layers at once.
#include <algorithm>
#include <climits>

#include "cuda/launch/network_pass.h"
#include "cuda/launch/table_launch.h"

namespace tinyenc::cuda {
namespace {

bool is_dense(ConstView view) {
  return !view.data || (view.point_stride == view.n_features && view.feature_stride == 1);
}

bool is_dense_and_aligned(ConstView view) {
  return is_dense(view) && reinterpret_cast<std::uintptr_t>(view.data) % 16 == 0;
}

/// The values from the start of one array to the end of a later one, as one row.
View span_of(View first, View last) {
  if (!first.data) return {};
  const auto n_bytes =
      reinterpret_cast<std::intptr_t>(last.data) - reinterpret_cast<std::intptr_t>(first.data);
  return {first.data, first.dtype, 1,
          n_bytes / std::int64_t(size_of(first.dtype)) + last.n_points * last.n_features};
}

LaunchShape launch_shape(std::int64_t n_blocks, const FusedShape& shape) {
  return {{static_cast<unsigned>(n_blocks), 1, 1}, static_cast<unsigned>(shape.shared_bytes)};
}

}  // namespace

std::optional<FusedShape> NetworkPass::shape_of(Stage stage, bool is_backward) const {
  if (!stage.is_fused) return {};
  const bool encodes = job_.fused.plan && stage.begin == 0;
  const ConstView& x = job_.fused.operands.x;
  const bool has_wide_inputs = encodes && x.n_features >= 24;
  // Copying may cost a block. A deterministic gradient has a part of the workspace for each block,
  // so the layout of the inputs must have no say there.
  const bool has_parts = deterministic_ && is_backward;
  const bool copies_inputs = has_wide_inputs && !has_parts && job_.fused.plan->tables.empty() &&
                             limits_.architecture >= 80 && is_dense_and_aligned(x) &&
                             is_dense(job_.fused.dx);
  FusedTask task{.dtype = job_.dtype,
                 .is_backward = is_backward,
                 .is_directed = job_.is_directed(),
                 .wants_gradient = is_backward && job_.gradient,
                 .encodes = encodes,
                 .reads_table = encodes && !job_.fused.plan->tables.empty(),
                 .pulls_back_encoding = encodes && is_backward && job_.fused.dx.data,
                 .staged_inputs = copies_inputs ? int(x.n_features) : 0,
                 .is_small_batch = job_.n_points <= 256 * limits_.n_multiprocessors,
                 .has_wide_inputs = has_wide_inputs};
  auto shape = fused_shape(network_, stage, task, limits_);
  if (shape || !is_backward || task.wants_gradient) return shape;
  // The stages were cut for a pass with gradients, so its shape is sure to do.
  task.wants_gradient = true;
  return fused_shape(network_, stage, task, limits_);
}

std::int64_t NetworkPass::n_fused_blocks(const FusedShape& shape) const {
  // Blocks stay for many tiles, since each pays for loading the weights and for adding its sums.
  const std::int64_t n_tiles = divide_up(job_.n_points, shape.block_points());
  return std::min<std::int64_t>(n_tiles, shape.resident_blocks * limits_.n_multiprocessors);
}

Kernel NetworkPass::fused_kernel(const char* header, const char* entry, Stage stage,
                                 const FusedShape& shape) const {
  Kernel kernel{header, entry, 32 * shape.n_warps, common_constants(is_last(stage))};
  kernel.layers.assign(shape.layers.begin(), shape.layers.begin() + (stage.end - stage.begin));
  kernel.add_activation(stage.begin > 0 ? network_.layers[stage.begin - 1] : Layer{});
  for (int l = stage.begin; l < stage.end; ++l) kernel.add_activation(network_.layers[l]);
  kernel.resident_blocks = shape.resident_blocks;
  const FusedEncoding& fused = job_.fused;
  const bool encodes = fused.plan && stage.begin == 0;
  const bool reads_features = network_.n_feature_readers(stage.begin, stage.end) > 0;
  const bool has_dense_inputs = encodes && is_dense(fused.operands.x) && is_dense(fused.dx);
  const ConstView ends[] = {job_.y, job_.dy.value, job_.loss ? job_.loss->pdf : job_.dy.tangent};
  const bool has_dense_outputs = is_last(stage) && std::ranges::all_of(ends, is_dense_and_aligned);
  // Only the fused kernels know the order of columns that `read_two` needs.
  const bool pairs_blocks = size_of(job_.dtype) == 2 &&
                            std::ranges::all_of(stages_.forward, &Stage::is_fused) &&
                            std::ranges::all_of(stages_.backward, &Stage::is_fused);
  const auto matrices = reinterpret_cast<std::uintptr_t>(
      job_.matrix(stage.begin, job_.params, job_.params_dtype).data);
  kernel.constants.insert(kernel.constants.end(),
                          {{"n_layers", stage.end - stage.begin},
                           {"row_blocks", shape.row_blocks},
                           {"blocks_at_once", shape.blocks_at_once},
                           {"encoding_width", reads_features ? network_.n_features() : 0},
                           {"prefetches", !encodes || fused.plan->tables.empty()},
                           {"table_registers", 16},
                           {"params_are_aligned", matrices % 16 == 0},
                           {"encodes", encodes},
                           {"team_warps", shape.team_warps},
                           {"input_stage", shape.input_stage},
                           {"pairs_blocks", pairs_blocks},
                           {"dense_outputs", has_dense_outputs ? network_.n_outputs : 0},
                           {"dense_inputs", has_dense_inputs ? fused.operands.x.n_features : 0}});
  return kernel;
}

FusedArguments NetworkPass::fused_arguments(Stage stage) const {
  FusedArguments arguments{common_arguments(),
                           job_.matrix(stage.begin, job_.params, job_.params_dtype).data,
                           job_.bias(stage.begin, job_.params, job_.params_dtype).data,
                           matrix_of(job_.fused.operands.x), matrix_of(job_.fused.dx)};
  set_pair(arguments.features, job_.fused.plan ? Pair{job_.fused.features} : job_.features);
  if (stage.begin > 0) set_pair(arguments.input, input_of(stage.begin));
  set_pair(arguments.kept, kept_);
  return arguments;
}

void NetworkPass::fused_forward(Stage stage, const FusedShape& shape) {
  if (scratch_.is_measuring()) return;
  Kernel kernel = fused_kernel("fused_forward.cuh", "fused_forward", stage, shape);
  for (int l = stage.begin; l < stage.end; ++l) {
    kernel.layers[l - stage.begin].kept_column = stages_.columns[l].output;
    kernel.layers[l - stage.begin].slopes_column = stages_.columns[l].slopes;
  }
  const FusedEncoding fused = stage.begin == 0 ? job_.fused : FusedEncoding{};
  kernel.constants.push_back({"keeps_features", fused.features.data != nullptr});

  struct {
    FusedArguments fused;
    TablePacket table;
  } arguments;
  arguments.fused = fused_arguments(stage);
  if (fused.plan && !fused.plan->tables.empty()) {
    const TableLeaf& table = fused.plan->tables[0];
    Operands operands = fused.operands;
    operands.x = table.inputs.part_of(operands.x);
    const View features{nullptr, job_.dtype, job_.n_points, table.width()};
    kernel.entry = "fused_forward_from_table";
    arguments.table =
        reading_launch(launcher_, table, operands, features).join(kernel, fused.n_active_levels);
  } else {
    kernel.constants.push_back({"directed", job_.is_directed()});
  }
  if (fused.plan) {
    for (const FixedLeaf& leaf : fused.plan->fixed) kernel.add_leaf(leaf, leaf.first_output);
  }
  launcher_.launch(kernel, launch_shape(n_fused_blocks(shape), shape), &arguments);
}

void NetworkPass::fused_backward(Stage stage, const FusedShape& shape, const Pair& output_gradient,
                                 const Pair& input_gradient) {
  const bool takes_loss = job_.loss && is_last(stage);
  const std::int64_t n_blocks =
      std::min<std::int64_t>(n_fused_blocks(shape), takes_loss ? max_partial_sums : INT_MAX);
  const auto all_of = [&](auto part) {
    return span_of((job_.*part)(stage.begin, job_.gradient, job_.real),
                   (job_.*part)(stage.end - 1, job_.gradient, job_.real));
  };
  const GradientParts gradient(*this, all_of(&NetworkJob::matrix), all_of(&NetworkJob::bias),
                               n_blocks);
  if (scratch_.is_measuring()) return;

  const bool is_first = stage.begin == 0;
  const bool wants_dfeatures =
      job_.wants_input_gradient() && network_.n_feature_readers(stage.begin, stage.end) > 0;
  Kernel kernel = fused_kernel("fused_backward.cuh", "fused_backward", stage, shape);
  kernel.constants.insert(
      kernel.constants.end(),
      {{"directed", job_.is_directed()},
       {"wants_gradient", job_.gradient != nullptr},
       {"wants_dfeatures", wants_dfeatures},
       {"adds_dfeatures", wants_dfeatures && reads_features_from(stage.end)},
       {"input_slopes_column", is_first ? -1 : stages_.columns[stage.begin - 1].slopes},
       {"loss", takes_loss ? static_cast<int>(job_.loss->kind) : -1},
       {"has_pdf", takes_loss && job_.loss->pdf.data},
       {"even_tile", shape.gradient_tiles[0]},
       {"odd_tile", shape.gradient_tiles[1]},
       {"even_tile_width", shape.gradient_widths[0]},
       {"odd_tile_width", shape.gradient_widths[1]}});
  if (is_first && job_.fused.plan) {
    for (const FixedLeaf& leaf : job_.fused.plan->fixed) kernel.add_leaf(leaf, leaf.first_output);
  }
  FusedArguments arguments = fused_arguments(stage);
  set_pair(arguments.output_gradient, output_gradient);
  set_pair(arguments.input_gradient, input_gradient);
  arguments.gradient = gradient.target();
  if (takes_loss) {
    arguments.dy[1] = array_of(job_.loss->pdf);
    arguments.loss_sums = job_.loss->partial_sums;
    arguments.loss_weight = job_.loss->weight;
  }
  launcher_.launch(kernel, launch_shape(n_blocks, shape), &arguments);
  gradient.finish();
}

}  // namespace tinyenc::cuda
