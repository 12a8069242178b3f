// The patch kernels of the continuous convolution. Python checks the shapes and the limits.
#pragma once

#include <algorithm>

#include "bindings/arguments.h"
#include "core/integers.h"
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
    loop(filter, patches, {begin, std::min(begin + cpu::block_size, n_rows)});
  });
}

py::bytes compile_patch_kernel(const FilterTuple& filter, int dtype, int n_channels,
                               int architecture) {
  const cuda::Kernel kernel = cuda::patch_kernel(filter_of(filter), DType(dtype), n_channels);
  const std::string image =
      (ReleasedGil(), cuda::compile_cached(kernel.name(), kernel.source(), {architecture, false}));
  return image;
}

void bind_convolution(py::module_& module) {
  module.def("fill_patches", fill_patches, WithoutGil());
  module.def("compile_patch_kernel", compile_patch_kernel);
}

}  // namespace
}  // namespace tinyenc::bindings
