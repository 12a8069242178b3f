// Sorts a batch of scattered points, so that a table's kernels touch fewer sectors.
#include <algorithm>
#include <bit>
#include <cmath>

#include "core/integers.h"
#include "cuda/cuda_backend.h"

namespace tinyenc::cuda {
namespace {

constexpr int block_size = SortArguments::block_size;

// These were measured on an H100.
constexpr int points_per_cell = 2;
/// A smaller call gains little, and would lose too large a share if its points need no sorting.
constexpr std::int64_t min_points = 1 << 17, min_levels = 8;
/// Sorting pays if consecutive points are this many times farther apart than neighbours are.
constexpr double far_spacings = 2;

bool suits_sorting(const TableLeaf& leaf, ConstView x) {
  return x.dtype == DType::Float32 && leaf.lod == math::Lod::None && leaf.n_inputs >= 2 &&
         leaf.n_inputs <= SortedPoint::max_inputs && x.n_points >= min_points &&
         leaf.n_levels() >= min_levels;
}

}  // namespace

const void* CudaBackend::sort_points(const TableLeaf& leaf, const Operands& operands,
                                     Scratch& scratch) {
  const std::int64_t n_points = operands.x.n_points;
  // The order within a cell is chance, and it decides which terms a warp sums.
  if (deterministic_ || !suits_sorting(leaf, operands.x)) return nullptr;

  const int cell_bits = std::bit_width<std::uint64_t>(n_points / points_per_cell) - 1;
  const std::int64_t n_cells = std::int64_t{1} << cell_bits;
  void* const sorted = scratch.take(sizeof(SortedPoints) + n_points * sizeof(SortedPoint));
  const Scratch::Scope until_sorted(scratch);
  const double spacing = std::pow(double(n_points), -1.0 / leaf.n_inputs);
  const SortArguments arguments{matrix_of(operands.x),
                                static_cast<SortedPoints*>(sorted),
                                static_cast<unsigned*>(scratch.take(n_cells * sizeof(unsigned))),
                                static_cast<unsigned*>(scratch.take(n_points * sizeof(unsigned))),
                                operands.order.found,
                                static_cast<unsigned>(PointOrder::Coherent),
                                static_cast<unsigned>(PointOrder::Scattered),
                                static_cast<unsigned>(n_points),
                                cell_bits,
                                float(far_spacings * spacing)};
  // The hint has no say in the scratch, which must not grow once a CUDA graph is being captured.
  if (scratch.is_measuring() || operands.order.expected == PointOrder::Coherent) return nullptr;

  Kernel kernel{"sort_points.cuh", nullptr, block_size, {{"n_inputs", leaf.n_inputs}}};
  kernel.leaves.push_back(
      {leaf.math, leaf.settings, leaf.inputs.map_words, 0, 0, 1, leaf.n_inputs});
  const auto launch = [&](const char* entry, std::int64_t n_blocks) {
    kernel.entry = entry;
    launcher_.launch(kernel, {{static_cast<unsigned>(n_blocks), 1, 1}}, &arguments);
  };
  // These blocks all fit on the GPU at once, so they end soon when there is nothing to sort.
  const std::int64_t for_points = std::min<std::int64_t>(divide_up(n_points, block_size),
                                                         4 * launcher_.limits().n_multiprocessors);
  const std::int64_t for_cells = n_cells / SortArguments::cells_per_block;
  launch("begin_sort", for_cells);
  launch("count_points", for_points);
  launch("place_cells", for_cells);
  launch("place_points", for_points);
  return sorted;
}

}  // namespace tinyenc::cuda
