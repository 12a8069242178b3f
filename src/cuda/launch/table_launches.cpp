// A table's kernels are bound by the 32-byte sectors that they touch, and by whether those are in
// L2. So lanes are laid along what is adjacent in memory, and levels are walked a few at a time.
#include <algorithm>
#include <bit>

#include "cuda/launch/table_launch.h"

namespace tinyenc::cuda {
namespace {

/// How a kernel's group of levels follows from the number of levels that stay in L2 together.
struct GroupRule {
  int numerator, denominator;

  int size(const TableLaunch& launch) const {
    return std::max(1, launch.levels_in_cache() * numerator / denominator);
  }
};

// These were measured on an H100.
constexpr GroupRule scatter_group = {3, 4};
/// The levels that go along with the crowded ones, and keep L2 busy meanwhile.
constexpr GroupRule beside_crowded = {3, 2};
/// Smaller batches leave multiprocessors idle, and more inputs need too many registers.
constexpr int min_crowded_points_per_multiprocessor = 512, max_crowded_inputs = 4;
constexpr int crowded_block_size = 1024;
/// Fewer values a lane write too little of a sector; more push the table out of L2, and coarse
/// levels out of L1. Even 8 levels of one feature do that, unless they are small.
constexpr int gathered_values = 8, max_gathered_large_levels = 4;

/// The leading levels that fit in shared memory together, and are hit often enough to pay for each
/// block's copy of them.
struct CrowdedLevels {
  int count = 0;
  std::uint64_t rows = 0;

  CrowdedLevels(const TableLaunch& launch, const TableLeaf& leaf, int n_active,
                const DeviceLimits& limits) {
    const auto n_updates = static_cast<std::uint64_t>(launch.arguments.n_points) * leaf.n_corners;
    if (leaf.n_inputs > max_crowded_inputs ||
        launch.arguments.n_points <
            min_crowded_points_per_multiprocessor * limits.n_multiprocessors)
      return;
    for (; count < std::min({n_active, max_levels_per_launch}); ++count) {
      const std::uint64_t more = leaf.levels[count].rows;
      if ((rows + more) * launch.row_bytes() > static_cast<std::uint64_t>(limits.shared_bytes))
        break;
      if (n_updates < more * limits.n_multiprocessors) break;
      rows += more;
    }
  }
};

/// Whether a group of levels would push each other out of L2. The number of active levels has no
/// say, so that changing it compiles nothing.
bool outgrows_cache(const TableLaunch& launch, const TableLeaf& leaf, int group_size,
                    const DeviceLimits& limits) {
  // A lone large level has no other to push out, so the last counts as the one before it.
  const int last = leaf.n_levels() - 1;
  if (last == 0) return false;
  std::uint64_t rows = leaf.levels[last - 1].rows;
  for (int level = std::max(0, last + 1 - group_size); level < last; ++level) {
    rows += leaf.levels[level].rows;
  }
  const std::uint64_t l2_bytes = limits.l2_bytes;
  const std::uint64_t sectors_per_level =
      launch.arguments.n_points * leaf.n_corners / (leaf.has_corner_pairs ? 2 : 1);
  // A smaller batch seldom reads a sector twice, in any order.
  return rows * launch.row_bytes() > l2_bytes / 2 && sectors_per_level * 32 > l2_bytes / 5;
}

/// The leading levels that take too little of L2 to disturb a large level that is read meanwhile.
int count_riders(const TableLaunch& launch, const TableLeaf& leaf, int n_active,
                 const DeviceLimits& limits) {
  if (n_active > max_levels_per_launch) return 0;
  int count = 0;
  while (count < n_active / 2 &&
         leaf.levels[count].rows * launch.row_bytes() <= std::uint64_t(limits.l2_bytes) / 16)
    ++count;
  return count;
}

/// The leading levels that have a row for each vertex, and fewer of those than there are points.
int count_coarse_levels(const TableLeaf& leaf, std::uint64_t n_points) {
  const std::uint64_t most_rows = std::min(n_points, leaf.levels.back().rows - 1);
  const auto is_coarse = [&](const Level& level) { return level.rows <= most_rows; };
  return static_cast<int>(std::ranges::find_if_not(leaf.levels, is_coarse) - leaf.levels.begin());
}

}  // namespace

void CudaBackend::gather(const TableLeaf& leaf, int n_active, const Operands& operands, View y) {
  TableLaunch launch = reading_launch(launcher_, leaf, operands, y);
  const bool has_small_levels = launch.levels_in_cache() == max_levels_per_launch;
  const int group_size = std::clamp(gathered_values / leaf.n_features, 2,
                                    has_small_levels ? gathered_values : max_gathered_large_levels);
  const bool is_one_access_a_level = launch.row_bytes() <= 16 && y.feature_stride == 1 &&
                                     launch.arguments.y_vector_width >= leaf.n_features;
  if (is_one_access_a_level && outgrows_cache(launch, leaf, group_size, launcher_.limits())) {
    // The second kernel finds a tile's values in that tile's own rows of y.
    Operands unsorted = operands;
    unsorted.sorted_points = nullptr;
    TableLaunch by_level = reading_launch(launcher_, leaf, unsorted, y);
    const Levels active{0, n_active};
    by_level.arguments.n_riders = count_riders(launch, leaf, n_active, launcher_.limits());
    by_level.run_groups("gather_by_level.cuh", "gather_by_level", active, 1);
    by_level.arguments.n_riders = 0;
    by_level.run_groups("gather_by_level.cuh", "order_by_point", active, max_levels_per_launch);
    return;
  }
  launch.compile_for_group_size(group_size);
  launch.run_groups("gather.cuh", "gather", {0, n_active}, group_size);
}

void CudaBackend::input_gradient(const TableLeaf& leaf, int n_active, const Operands& operands,
                                 ConstView dy, View dx) {
  TableLaunch launch = reading_launch(launcher_, leaf, operands, dy);
  launch.arguments.dx = matrix_of(dx);
  // Groups add to dx in any order, and gain nothing if not even one level stays in L2.
  const int in_cache = launch.levels_in_cache();
  const int group_size = deterministic_ || in_cache == 0 ? max_levels_per_launch : in_cache;
  launch.run_groups("gather.cuh", "input_gradient", {0, n_active}, group_size);
}

TableLaunch adding_launch(Launcher& launcher, const TableLeaf& leaf, const Operands& operands,
                          ConstView dy, void* gradient, bool has_integer_sums) {
  const DType dtype = operands.x.dtype;
  // Without vector atomics, only lanes side by side can add to a sector in one request.
  const bool has_vector_atomics =
      launcher.limits().architecture >= 90 && dtype == DType::Float32 && !has_integer_sums;
  const int most_lanes =
      leaf.n_inputs > 8 ? 2 : std::clamp(leaf.n_features / 2, 4, max_feature_lanes);
  const int feature_lanes =
      has_vector_atomics ? lanes_to_read(leaf, dtype) : std::min(leaf.n_features, most_lanes);
  return {launcher, leaf, operands, dy, gradient, dtype, feature_lanes};
}

void CudaBackend::scatter(const TableLeaf& leaf, int n_active, const Operands& operands,
                          ConstView dy, void* gradient, void* scratch) {
  const DeviceLimits limits = launcher_.limits();
  TableLaunch launch = adding_launch(launcher_, leaf, operands, dy, gradient, scratch != nullptr);
  const int group_size = scatter_group.size(launch);
  const Levels active{0, n_active};

  if (scratch) {
    launcher_.clear(scratch, deterministic_scatter_bytes(leaf));
    launch.arguments.integer_sums = {
        static_cast<long long*>(scratch), leaf.levels.front().offset,
        static_cast<int>(std::bit_width<std::uint64_t>(dy.n_points * leaf.n_corners))};
    launch.run_groups("scatter.cuh", "find_exponents", active, max_levels_per_launch);
    launch.run_groups("scatter.cuh", "scatter_integer_sums", active, divide_up(group_size, 2));
    launch.run("scatter.cuh", "add_integer_sums", active, 256, 4 * limits.n_multiprocessors, 1);
    return;
  }

  // Points that are sorted, or too close to need it, sum most of those terms within their warps.
  const bool is_coherent =
      operands.sorted_points || operands.order.expected == PointOrder::Coherent;
  if (operands.sorted_points)
    launch.arguments.n_coarse_levels = count_coarse_levels(leaf, dy.n_points);
  int n_done = 0;
  if (const CrowdedLevels crowded(launch, leaf, n_active, limits);
      crowded.count > 0 && !is_coherent) {
    n_done =
        std::min({n_active, max_levels_per_launch, crowded.count + beside_crowded.size(launch)});
    launch.arguments.crowded_rows = static_cast<int>(crowded.rows);
    launch.run("scatter.cuh", "scatter_crowded", {0, n_done}, crowded_block_size,
               limits.n_multiprocessors, n_done, crowded.rows * launch.row_bytes());
  }
  launch.run_groups("scatter.cuh", "scatter", {n_done, n_active}, group_size);
}

}  // namespace tinyenc::cuda
