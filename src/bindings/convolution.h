// The continuous convolution's patch kernels and its search. Python checks the shapes and the
// limits.
#pragma once

#include <algorithm>

#include "bindings/arguments.h"
#include "core/integers.h"
#include "cpu/neighbor_search.h"
#include "cpu/paths.h"
#include "cpu/thread_pool.h"
#include "cuda/jit/kernel_cache.h"
#include "cuda/launch/patch_launch.h"

namespace tinyenc::bindings {
namespace {

namespace py = pybind11;
using math::Filter;
using math::Patches;

Filter filter_of(py::handle filter) {
  const auto number = [&](const char* name) { return field<int>(filter, name); };
  return {{number("width"), number("height"), number("depth")},
          Filter::Mapping(number("mapping")),
          Filter::Interpolation(number("interpolation")),
          field<bool>(filter, "align_corners")};
}

void fill_patches(py::handle sampling, py::handle job, const Call& call, std::int64_t first_row,
                  std::int64_t n_rows, Address values) {
  const auto array = [&](const char* name) {
    const View view = field<std::optional<View>>(job, name).value_or(View{});
    return Patches::Array{view.data, view.point_stride, view.feature_stride};
  };
  const Filter filter = filter_of(sampling);
  const View features = field<View>(job, "features");
  const Patches patches{.centers = array("centers"),
                        .extents = array("extents"),
                        .neighbors = array("neighbors"),
                        .point_importance = array("point_importance"),
                        .edge_importance = array("edge_importance"),
                        .offset = array("offset"),
                        .features = array("features"),
                        .importance_sums = array("importance_sums"),
                        .center_splits = pointer<math::i64>(field<Address>(job, "center_splits")),
                        .row_splits = pointer<math::i64>(field<Address>(job, "row_splits")),
                        .sources = pointer(field<Address>(job, "sources")),
                        .values = pointer(values),
                        .first_row = first_row,
                        .n_rows = n_rows,
                        .n_sources = features.n_points,
                        .n_edges = field<std::int64_t>(job, "n_edges"),
                        .n_channels = int(features.n_features),
                        .has_wide_sources = field<bool>(job, "has_wide_sources"),
                        .transposed = field<bool>(job, "transposed"),
                        .normalize = field<bool>(job, "normalize")};
  const SignalWatch signals;
  const ReleasedGil gil;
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
void find_neighbors(View centers, View extents, View points,
                    const cpu::PointTree::Vector& typical_extent, int metric, bool skips_coincident,
                    bool transposed, int n_threads, Address row_splits, py::handle allocate) {
  const std::int64_t n_rows = (transposed ? points : centers).n_points;
  const std::span splits(pointer<std::int64_t>(row_splits), n_rows + 1);
  const SignalWatch signals;
  const auto tree_of = [&](View cloud) {
    return ReleasedGil(), cpu::PointTree(cloud, typical_extent, n_threads);
  };
  const std::vector<std::int32_t> order = tree_of(centers).order();
  const cpu::PointTree tree = tree_of(points);
  const cpu::NeighborQuery query{
      centers, extents, cpu::Metric(metric), skips_coincident, transposed, n_threads, order};
  ReleasedGil(), tree.count(query, splits);
  const auto indices = pointer<std::int32_t>(allocate(splits.back()).cast<Address>());
  ReleasedGil(), tree.list(query, splits, indices);
}

py::bytes compile_patch_kernel(py::handle filter, int dtype, int n_channels, int architecture) {
  const cuda::Kernel kernel = cuda::patch_kernel(filter_of(filter), DType(dtype), n_channels);
  const std::string image =
      (ReleasedGil(),
       cuda::compile_cached(kernel.name(), kernel.source(), cuda::choose_toolchain(architecture)));
  return image;
}

void bind_convolution(py::module_& module) {
  module.def("fill_patches", fill_patches);
  module.def("find_neighbors", find_neighbors);
  module.def("compile_patch_kernel", compile_patch_kernel);
}

}  // namespace
}  // namespace tinyenc::bindings
