// The general path: a layer of any size and type, as matrix products through memory.
#include <algorithm>
#include <bit>

#include "core/integers.h"
#include "cuda/launch/network_pass.h"

namespace tinyenc::cuda {
namespace {

constexpr int n_warps = 4;
/// Without tensor cores a sum takes its terms one by one, and a longer one would lose accuracy.
constexpr std::int64_t max_terms_one_by_one = 1 << 12;
constexpr std::int64_t max_shares = 65535;

/// A warp's share of a tile, in blocks of 16 x 16. Its sums take half of its registers at most.
struct WarpTile {
  int row_blocks, column_blocks;
};

/// For values of 2, 4 and 8 bytes, without and with tangents.
constexpr WarpTile largest_tiles[3][2] = {{{4, 4}, {2, 2}}, {{4, 2}, {2, 2}}, {{2, 2}, {1, 2}}};

/// On Hopper the four warps lie one above another, and share the right factor.
constexpr WarpTile largest_hopper_tiles[2] = {{2, 8}, {1, 8}};

/// How a kernel fills a multiprocessor.
struct Occupancy {
  int resident_blocks;
  int n_stages;  ///< how many steps' factors a block has in shared memory or on their way
  unsigned shared_bytes;
};

struct ProductShape {
  bool in_panels;  ///< whether the factors are laid out for Hopper's instructions
  bool splits_floats;
  int depth_bytes;  ///< how much of each factor's sum one step takes
  int column_warps;
  WarpTile own;

  ProductShape(const NetworkJob& job, std::int64_t n_rows, std::int64_t n_columns,
               const DeviceLimits& limits) {
    in_panels = limits.architecture == 90 && size_of(job.dtype) == 2 && n_columns > 32;
    splits_floats = job.dtype == DType::Float32 && has_fast_tf32(limits);
    depth_bytes = in_panels ? 128 : 64;
    column_warps = n_columns > 16 && !in_panels ? 2 : 1;
    WarpTile largest = largest_tiles[std::countr_zero(size_of(job.dtype)) - 1][job.is_directed()];
    largest.row_blocks = std::max(1, largest.row_blocks * column_warps / 2);
    if (in_panels) largest = largest_hopper_tiles[job.is_directed()];
    const auto enough = [](std::int64_t count, int n_shares, int most) {
      return int(std::bit_ceil(
          std::uint64_t(std::min<std::int64_t>(divide_up(count, 16 * n_shares), most))));
    };
    own = {enough(n_rows, n_warps / column_warps, largest.row_blocks),
           enough(n_columns, column_warps, largest.column_blocks)};
  }

  int n_rows() const { return n_warps / column_warps * own.row_blocks * 16; }
  int n_columns() const { return column_warps * own.column_blocks * 16; }
  unsigned n_tiles(const ProductArguments& arguments) const {
    return unsigned(divide_up(arguments.n_rows, n_rows()) *
                    divide_up(arguments.n_columns, n_columns()));
  }

  Occupancy occupancy(const NetworkJob& job, bool b_moves, bool over_points,
                      const DeviceLimits& limits) const {
    // Rows are padded by 16 bytes, and panels not at all.
    const int depth = depth_bytes / int(size_of(job.dtype));
    const auto slab = [&](int side) {
      return side * depth_bytes + (in_panels ? 0 : 16 * (over_points ? depth : side));
    };
    const int stage_bytes =
        (1 + job.is_directed()) * slab(n_rows()) + (1 + b_moves) * slab(n_columns());
    // The driver reserves 1 KiB for each block.
    const auto room_for_blocks = [&](int n_stages) {
      return (limits.shared_bytes + 1024) / (n_stages * stage_bytes + 1024);
    };
    // A second block hides more waiting than a third stage does.
    const int n_stages = limits.architecture < 80 ? 1 : room_for_blocks(3) >= 2 ? 3 : 2;
    // The sums of the largest tiles leave registers for two blocks. A thin one needs more blocks
    // to keep memory busy.
    const bool is_thin = over_points && !in_panels && size_of(job.dtype) <= 4 &&
                         own.row_blocks * own.column_blocks <= 2;
    return {std::clamp(room_for_blocks(n_stages), 1, is_thin ? 4 : 2), n_stages,
            unsigned(n_stages * stage_bytes)};
  }

  Kernel kernel(const char* entry, std::vector<Kernel::Constant> constants, const NetworkJob& job,
                const ProductArguments& arguments, bool b_moves, const Occupancy& occupancy) const {
    constants.insert(constants.end(), {{"directed", job.is_directed()},
                                       {"b_moves", b_moves},
                                       {"joins_features", arguments.n_inputs > 0},
                                       {"n_stages", occupancy.n_stages},
                                       {"in_panels", in_panels},
                                       {"splits_floats", splits_floats},
                                       {"depth_bytes", depth_bytes},
                                       {"column_warps", column_warps},
                                       {"row_blocks", own.row_blocks},
                                       {"column_blocks", own.column_blocks}});
    return {.header = "layer_products.cuh",
            .entry = entry,
            .block_size = 32 * n_warps,
            .constants = std::move(constants),
            .resident_blocks = occupancy.resident_blocks};
  }
};

}  // namespace

NetworkPass::Pair NetworkPass::packed(int l) {
  const Layer& layer = network_.layers[l];
  const auto pack = [&](const void* params, bool is_tangent) {
    if (!params) return View{};
    const View from = job_.matrix(l, params, job_.params_dtype);
    const View to = scratch_.take(job_.dtype, layer.width, padded_inputs(layer));
    const std::int64_t n_features = layer.n_from_encoding;
    convert(columns(from, 0, layer.n_from_previous), to, is_tangent);
    convert(columns(from, layer.n_from_previous, n_features),
            columns(to, to.n_features - n_features, n_features), is_tangent);
    return to;
  };
  return {pack(job_.params, false), pack(job_.params_direction, true)};
}

NetworkPass::Pair NetworkPass::packed_transpose(int l, std::int64_t first, std::int64_t count) {
  const auto pack = [&](const void* params, bool is_tangent) {
    const View from = columns(job_.matrix(l, params, job_.params_dtype), first, count);
    return params ? converted(transposed(from), is_tangent) : View{};
  };
  return {pack(job_.params, false), pack(job_.params_direction, true)};
}

ProductArguments NetworkPass::product_arguments(int l) const {
  ProductArguments arguments{common_arguments()};
  set_pair(arguments.bias, {job_.bias(l, job_.params, job_.params_dtype),
                            job_.bias(l, job_.params_direction, job_.params_dtype)});
  if (const Layer& layer = network_.layers[l]; l > 0 && layer.n_from_encoding > 0) {
    set_pair(arguments.features, features_);
    arguments.n_from_previous = int(layer.n_from_previous);
    arguments.n_inputs = int(layer.n_inputs);
  }
  return arguments;
}

void NetworkPass::launch_product(const char* entry, const Layer& activated,
                                 ProductArguments arguments, const Pair& input, const Pair& factor,
                                 bool ends_network, bool adds_dfeatures) {
  if (scratch_.is_measuring()) return;
  set_pair(arguments.input, input);
  set_pair(arguments.factor, factor);
  arguments.n_rows = job_.n_points;
  arguments.n_columns = factor.value.n_points;
  arguments.n_terms = factor.value.data ? round_up(factor.value.n_features, 16) : 0;
  // The batch's size has no say in the shape, so that changing it compiles nothing.
  const ProductShape shape(job_, 1 << 20, arguments.n_columns, limits_);
  const bool b_moves = job_.params_direction;
  const Occupancy occupancy = shape.occupancy(job_, b_moves, false, limits_);
  Kernel kernel =
      shape.kernel(entry, common_constants(ends_network), job_, arguments, b_moves, occupancy);
  kernel.constants.push_back({"keeps_slopes", arguments.slopes[0].data != nullptr});
  kernel.constants.push_back({"adds_dfeatures", adds_dfeatures});
  kernel.add_activation(activated);
  launcher_.launch(kernel, {{shape.n_tiles(arguments), 1, 1}, occupancy.shared_bytes}, &arguments);
}

void NetworkPass::layer_forward(int l) {
  const Layer& layer = network_.layers[l];
  ProductArguments arguments = product_arguments(l);
  set_pair(arguments.kept, kept_at(stages_.columns[l].output, layer.width));
  set_pair(arguments.slopes, kept_at(stages_.columns[l].slopes, layer.width));
  launch_product("layer_forward", layer, arguments, input_of(l), packed(l),
                 l + 1 == network_.n_layers());
}

NetworkPass::Pair NetworkPass::last_layer_gradient() {
  const int l = network_.n_layers() - 1;
  const Layer& layer = network_.layers[l];
  const Pair gradient = take_pair(layer.width);
  ProductArguments arguments = product_arguments(l);
  set_pair(arguments.output_gradient, gradient);
  const bool needs_product = layer.activation != Activation::None || job_.y.data;
  const Pair factor = needs_product ? packed(l) : Pair{job_.matrix(l, nullptr, job_.dtype)};
  launch_product("last_layer_gradient", layer, arguments, input_of(l), factor, true);
  return gradient;
}

void NetworkPass::layer_backward(int l, Pair output_gradient, const Pair& input_gradient) {
  const Layer& layer = network_.layers[l];
  if (l + 1 == network_.n_layers()) output_gradient = last_layer_gradient();
  if (job_.gradient) matrix_gradient(l, output_gradient);
  ProductArguments arguments{common_arguments()};
  if (layer.n_from_encoding > 0 && job_.dfeatures.value.data) {
    launch_product("features_backward", {}, arguments, output_gradient,
                   packed_transpose(l, layer.n_from_previous, layer.n_from_encoding), false,
                   reads_features_from(l + 1));
  }
  if (l == 0) return;
  set_pair(arguments.input_gradient, input_gradient);
  set_pair(arguments.kept, input_of(l));
  set_pair(arguments.slopes, kept_at(stages_.columns[l - 1].slopes, layer.n_from_previous));
  launch_product("layer_backward", network_.layers[l - 1], arguments, output_gradient,
                 packed_transpose(l, 0, layer.n_from_previous), false);
}

bool NetworkPass::is_large(int l) const {
  const Layer& layer = network_.layers[l];
  return 2 * layer.width > GradientArguments::tile_rows &&
         2 * layer.n_inputs * size_of(job_.dtype) > GradientArguments::tile_bytes;
}

void NetworkPass::matrix_gradient(int l, const Pair& output_gradient, std::int64_t first_point) {
  if (limits_.architecture == 90 && job_.dtype == DType::Float32 && is_large(l))
    return matrix_gradients(l, {&output_gradient, 1}, first_point);
  const Scratch::Scope scope(scratch_);
  const View gradient = job_.matrix(l, job_.gradient, job_.real);
  const std::int64_t n_points = output_gradient.value.n_points;
  const Pair input = rows(input_of(l), first_point, n_points);
  ProductArguments arguments = product_arguments(l);
  arguments.n_points = n_points;
  set_pair(arguments.features, rows(features_, first_point, n_points));
  set_pair(arguments.input, output_gradient);
  set_pair(arguments.factor, input);
  arguments.n_rows = gradient.n_points;
  arguments.n_columns =
      arguments.n_inputs > 0 ? round_up(arguments.n_inputs, 16) : gradient.n_features;
  const ProductShape shape(job_, arguments.n_rows, arguments.n_columns, limits_);
  const unsigned n_tiles = shape.n_tiles(arguments);
  const bool b_moves = input.tangent.data;
  const Occupancy occupancy = shape.occupancy(job_, b_moves, true, limits_);
  std::int64_t most_shares =
      std::max<std::int64_t>(1, occupancy.resident_blocks * limits_.n_multiprocessors / n_tiles);
  if (job_.dtype == DType::Float32 && !shape.splits_floats) {
    const std::int64_t n_rounds = divide_up(n_points, most_shares * max_terms_one_by_one);
    most_shares = std::min(n_rounds * most_shares, max_shares);
  }
  arguments.n_terms = round_up(divide_up(n_points, most_shares), 64);
  const auto n_shares = static_cast<unsigned>(divide_up(n_points, arguments.n_terms));

  const View flat{gradient.data, gradient.dtype, 1, gradient.n_points * gradient.n_features};
  const GradientParts parts(*this, flat, job_.bias(l, job_.gradient, job_.real), n_shares);
  if (scratch_.is_measuring()) return;
  arguments.gradient = parts.target();
  launcher_.launch(
      shape.kernel("matrix_gradient", common_constants(false), job_, arguments, b_moves, occupancy),
      {{n_tiles, n_shares, 1}, occupancy.shared_bytes}, &arguments);
  parts.finish();
}

}  // namespace tinyenc::cuda
