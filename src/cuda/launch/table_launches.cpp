// A table's kernels are bound by the 32-byte sectors that they touch, and by whether those are in
// L2. So lanes are laid along what is adjacent in memory, and levels are walked a few at a time.
#include <algorithm>
#include <bit>

#include "core/integers.h"
#include "cuda/cuda_backend.h"

namespace tinyenc::cuda {
namespace {

constexpr int default_block_size = 128;

struct Levels {
  int begin, end;
};

/// The arguments of a launch, followed by its levels as `LevelArguments`.
struct Packet {
  TableArguments table;
  std::uint32_t levels[max_argument_bytes / sizeof(std::uint32_t)];
};

/// One table's part of a call.
class TableLaunch {
 public:
  TableArguments& arguments = packet_.table;

  /// `table` is what the kernel indexes by row: the parameters or their gradient.
  TableLaunch(Launcher& launcher, const TableLeaf& leaf, const Operands& operands, ConstView y,
              const void* table, DType table_dtype, int feature_lanes)
      : launcher_(launcher),
        leaf_(leaf),
        table_dtype_(table_dtype),
        lanes_(feature_lanes * (leaf.has_corner_pairs ? 2 : 1)) {
    arguments = {};
    arguments.x = matrix_of(operands.x);
    arguments.direction = matrix_of(operands.x_direction);
    arguments.y = matrix_of(y);
    arguments.y_vector_width = vector_width(y);
    arguments.table = const_cast<void*>(table);
    arguments.table_direction = operands.params_direction;
    arguments.n_points = y.n_points;
    arguments.total_levels = leaf.n_levels();

    const auto addresses = reinterpret_cast<std::uintptr_t>(table) |
                           reinterpret_cast<std::uintptr_t>(operands.params_direction) |
                           leaf.levels.front().offset * size_of(table_dtype);
    kernel_.leaves.push_back({leaf.math, leaf.settings});
    kernel_.constants = {
        {"input_type", operands.x.dtype},
        {"output_type", y.dtype},
        {"table_type", table_dtype},
        {"n_inputs", leaf.n_inputs},
        {"has_corner_pairs", leaf.has_corner_pairs},
        {"n_features", leaf.n_features},
        {"feature_lanes", feature_lanes},
        {"lod", leaf.lod},
        {"directed", operands.x_direction.data != nullptr},
        {"has_table_direction", operands.params_direction != nullptr},
        {"rows_are_aligned", addresses % std::min<std::size_t>(16, row_bytes()) == 0},
        {"group_size", 1}};
  }

  std::size_t row_bytes() const { return leaf_.n_features * size_of(table_dtype_); }

  /// How many levels stay in L2 together, which may be none. Each half of a large GPU's L2 keeps
  /// its own copy, and the points pass through it too.
  int levels_in_cache() const {
    const std::uint64_t largest =
        std::ranges::max(leaf_.levels, {}, &Level::rows).rows * row_bytes();
    return static_cast<int>(
        std::min<std::uint64_t>(launcher_.limits().l2_bytes / 3 / largest, max_levels_per_launch));
  }

  /// For a kernel that holds a whole group's results in registers.
  void fix_group_size(int group_size) { kernel_.constants.back().value = group_size; }

  /// A block takes a tile of points through a group of levels. Blocks start in order, so all
  /// points are done with one group before the next.
  void run_groups(const char* header, const char* entry, Levels levels, int group_size) {
    arguments.group_size = group_size;
    run(header, entry, levels, default_block_size,
        divide_up(arguments.n_points * lanes_, default_block_size), group_size);
  }

  /// Launches `n_blocks` blocks for each group of levels.
  void run(const char* header, const char* entry, Levels levels, int block_size,
           std::int64_t n_blocks, int group_size, std::size_t shared_bytes = 0) {
    kernel_.header = header;
    kernel_.entry = entry;
    kernel_.block_size = block_size;
    for (int first = levels.begin; first < levels.end; first += max_levels_per_launch) {
      pack_levels(first, std::min(max_levels_per_launch, levels.end - first));
      const auto n_groups = static_cast<unsigned>(divide_up(arguments.n_levels, group_size));
      launcher_.launch(
          kernel_,
          {{static_cast<unsigned>(n_blocks), n_groups, 1}, static_cast<unsigned>(shared_bytes)},
          &packet_);
    }
  }

 private:
  void pack_levels(int first, int count) {
    arguments.first_level = first;
    arguments.n_levels = count;
    const std::size_t n_words = leaf_.words_per_level();
    std::uint32_t* word = packet_.levels;
    for (int level = first; level < first + count; ++level) {
      *word++ = static_cast<std::uint32_t>(leaf_.levels[level].offset);
      *word++ = static_cast<std::uint32_t>(leaf_.levels[level].rows);
      word = std::copy_n(&leaf_.level_constants[level * n_words], n_words, word);
    }
  }

  Launcher& launcher_;
  const TableLeaf& leaf_;
  DType table_dtype_;
  int lanes_;
  Kernel kernel_{};
  Packet packet_;
};

/// A lane moves 16 bytes at most, so wider rows are shared.
int lanes_to_read(const TableLeaf& leaf, DType dtype) {
  return std::max<int>(1, leaf.n_features * size_of(dtype) / 16);
}

TableLaunch reading_launch(Launcher& launcher, const TableLeaf& leaf, const Operands& operands,
                           ConstView y) {
  return {launcher,
          leaf,
          operands,
          y,
          operands.params,
          operands.params_dtype,
          lanes_to_read(leaf, operands.params_dtype)};
}

/// The leading levels that fit in shared memory together, and are hit often enough to pay for each
/// block's copy of them.
struct CrowdedLevels {
  int count = 0;
  std::uint64_t rows = 0;

  CrowdedLevels(const TableLaunch& launch, const TableLeaf& leaf, int n_active,
                const DeviceLimits& limits) {
    const auto n_updates = static_cast<std::uint64_t>(launch.arguments.n_points) * leaf.n_corners;
    // Smaller batches leave multiprocessors idle, and more inputs need too many registers.
    if (launch.arguments.n_points < 512 * limits.n_multiprocessors || leaf.n_inputs > 4) return;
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

}  // namespace

void CudaBackend::gather(const TableLeaf& leaf, int n_active, const Operands& operands, View y) {
  TableLaunch launch = reading_launch(launcher_, leaf, operands, y);
  // Fewer than 8 values write too little of a sector; more push the table out of L2, and coarse
  // levels out of L1.
  const int group_size = std::max(2, 8 / leaf.n_features);
  const bool is_one_access_a_level = launch.row_bytes() <= 16 && y.feature_stride == 1 &&
                                     launch.arguments.y_vector_width >= leaf.n_features;
  if (is_one_access_a_level && outgrows_cache(launch, leaf, group_size, launcher_.limits())) {
    const Levels active{0, n_active};
    launch.run_groups("gather_by_level.cuh", "gather_by_level", active, 1);
    launch.run_groups("gather_by_level.cuh", "order_by_point", active, max_levels_per_launch);
    return;
  }
  launch.fix_group_size(group_size);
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

void CudaBackend::scatter(const TableLeaf& leaf, int n_active, const Operands& operands,
                          ConstView dy, void* gradient, void* scratch) {
  const DeviceLimits limits = launcher_.limits();
  const DType dtype = operands.x.dtype;
  // Without vector atomics, only lanes side by side can add to a sector in one request.
  const bool has_vector_atomics = limits.architecture >= 90 && dtype == DType::Float32 && !scratch;
  const int feature_lanes = has_vector_atomics
                                ? lanes_to_read(leaf, dtype)
                                : std::min(leaf.n_features, leaf.n_inputs > 8 ? 2 : 4);
  TableLaunch launch(launcher_, leaf, operands, dy, gradient, dtype, feature_lanes);
  const int group_size = std::max(1, launch.levels_in_cache() * 3 / 4);
  const Levels active{0, n_active};

  if (scratch) {
    launcher_.clear(scratch, deterministic_scatter_bytes(leaf));
    launch.arguments.fixed_point = {
        static_cast<long long*>(scratch), leaf.levels.front().offset,
        static_cast<int>(std::bit_width<std::uint64_t>(dy.n_points * leaf.n_corners))};
    launch.run_groups("scatter.cuh", "find_exponents", active, max_levels_per_launch);
    launch.run_groups("scatter.cuh", "scatter_fixed_point", active, divide_up(group_size, 2));
    launch.run("scatter.cuh", "add_fixed_point", active, 256, 4 * limits.n_multiprocessors, 1);
    return;
  }

  int n_done = 0;
  if (const CrowdedLevels crowded(launch, leaf, n_active, limits); crowded.count > 0) {
    n_done = std::min({n_active, max_levels_per_launch,
                       crowded.count + std::max(1, launch.levels_in_cache() * 3 / 2)});
    launch.arguments.crowded_rows = static_cast<int>(crowded.rows);
    launch.run("scatter.cuh", "scatter_crowded", {0, n_done}, 1024, limits.n_multiprocessors,
               n_done, crowded.rows * launch.row_bytes());
  }
  launch.run_groups("scatter.cuh", "scatter", {n_done, n_active}, group_size);
}

}  // namespace tinyenc::cuda
