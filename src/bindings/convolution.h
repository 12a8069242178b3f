// The continuous convolution's patch kernels and its search. Python checks the shapes and the
// limits.
#pragma once

#include <algorithm>

#include "bindings/arguments.h"
#include "core/integers.h"
#include "cpu/neighbor_search.h"
#include "cpu/openmp.h"
#include "cpu/paths.h"
#include "cuda/jit/kernel_cache.h"
#include "cuda/launch/patch_launch.h"

namespace tinyenc::bindings {
namespace {

namespace py = pybind11;
using math::Filter;
using math::Patches;

using FilterTuple = std::tuple<int, int, int, int, int, bool>;
using Arrays = std::array<std::optional<ViewTuple>, 7>;
using EdgesTuple = std::tuple<Address, Address, std::int64_t, bool, Address, bool, bool>;

Filter filter_of(const FilterTuple& filter) {
  const auto [z, y, x, mapping, interpolation, align_corners] = filter;
  return {{x, y, z}, Filter::Mapping(mapping), Filter::Interpolation(interpolation), align_corners};
}

Patches::Array array_of(const std::optional<ViewTuple>& tuple) {
  const View view = view_of(tuple).value_or(View{});
  return {view.data, view.point_stride, view.feature_stride};
}

void fill_patches(const FilterTuple& filter_tuple, const Arrays& arrays, const EdgesTuple& edges,
                  const ViewTuple& features_tuple, const CallTuple& call_tuple,
                  std::int64_t first_row, std::int64_t n_rows, Address values) {
  const Filter filter = filter_of(filter_tuple);
  const View features = view_of(features_tuple);
  const Call call = call_of(call_tuple);
  const auto [row_splits, sources, n_edges, is_wide, center_splits, transposed, normalize] = edges;
  const Patches patches{.centers = array_of(arrays[0]),
                        .extents = array_of(arrays[1]),
                        .neighbors = array_of(arrays[2]),
                        .point_importance = array_of(arrays[3]),
                        .edge_importance = array_of(arrays[4]),
                        .offset = array_of(arrays[5]),
                        .features = array_of(features_tuple),
                        .importance_sums = array_of(arrays[6]),
                        .center_splits = pointer<math::i64>(center_splits),
                        .row_splits = pointer<math::i64>(row_splits),
                        .sources = pointer(sources),
                        .values = pointer(values),
                        .first_row = first_row,
                        .n_rows = n_rows,
                        .n_sources = features.n_points,
                        .n_edges = n_edges,
                        .n_channels = int(features.n_features),
                        .has_wide_sources = is_wide,
                        .transposed = transposed,
                        .normalize = normalize};
  if (call.device != cpu_device) {
    cuda::StreamLauncher launcher(call.device, call.stream);
    return cuda::fill_patches(launcher, filter, patches, features.dtype);
  }
  const auto loop = cpu::path_for(features.dtype).fill_patches;
  const std::int64_t n_blocks = divide_up(n_rows, cpu::block_size);
  cpu::parallel_for_beside_openmp(n_blocks, call.n_threads, [&](std::int64_t block) {
    const std::int64_t begin = block * cpu::block_size;
    const std::int64_t end = std::min(begin + cpu::block_size, n_rows);
    const math::i64* splits = patches.row_splits + first_row;
    const double n_values = (double(splits[end]) - double(splits[begin])) * patches.n_channels;
    // A block of crowded rows goes one row at a time, so that it can be interrupted.
    const std::int64_t step = n_values < 1 << 24 ? cpu::block_size : 1;
    for (std::int64_t row = begin; row < end; row += step) {
      loop(filter, patches, {row, std::min(row + step, end)});
      cpu::interruption_point(std::int64_t(std::clamp(8 * n_values, 0., 0x1p30)));
    }
  });
}

/// `allocate` takes the number of edges, and gives the address of as many int32 values.
void find_neighbors(const ViewTuple& centers, const ViewTuple& extents, const ViewTuple& points,
                    const cpu::PointTree::Vector& typical_extent, int metric, bool skips_coincident,
                    bool transposed, int n_threads, Address row_splits, py::handle allocate) {
  const std::int64_t n_rows = view_of(transposed ? points : centers).n_points;
  const std::span splits(pointer<std::int64_t>(row_splits), n_rows + 1);
  const SignalWatch signals;
  const auto tree_of = [&](const ViewTuple& cloud) {
    return ReleasedGil(), cpu::PointTree(view_of(cloud), typical_extent, n_threads);
  };
  const std::vector<std::int32_t> order = tree_of(centers).order();
  const cpu::PointTree tree = tree_of(points);
  const cpu::NeighborQuery query{view_of(centers),
                                 view_of(extents),
                                 cpu::Metric(metric),
                                 skips_coincident,
                                 transposed,
                                 n_threads,
                                 order};
  ReleasedGil(), tree.count(query, splits);
  const auto indices = pointer<std::int32_t>(allocate(splits.back()).cast<Address>());
  ReleasedGil(), tree.list(query, splits, indices);
}

py::bytes compile_patch_kernel(const FilterTuple& filter, int dtype, int n_channels,
                               int architecture) {
  const cuda::Kernel kernel = cuda::patch_kernel(filter_of(filter), DType(dtype), n_channels);
  const std::string image =
      (ReleasedGil(),
       cuda::compile_cached(kernel.name(), kernel.source(), cuda::choose_toolchain(architecture)));
  return image;
}

void bind_convolution(py::module_& module) {
  module.def("fill_patches", fill_patches, Interruptible());
  module.def("find_neighbors", find_neighbors);
  module.def("compile_patch_kernel", compile_patch_kernel);
}

}  // namespace
}  // namespace tinyenc::bindings
