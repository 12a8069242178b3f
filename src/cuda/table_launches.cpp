// A table's kernels are bound by the 32-byte sectors that they touch, and by whether those are in
// L2. So lanes are laid along what is adjacent in memory, and levels are walked a few at a time.
#include <algorithm>
#include <bit>
#include <cstdlib>

#include "core/integers.h"
#include "cuda/cuda_backend.h"

namespace tinyenc::cuda {
namespace {

int tune(const char* name, int otherwise) {
  const char* value = std::getenv(name);
  return value ? std::atoi(value) : otherwise;
}

constexpr int shared_block_size = 1024;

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
        {"variant", tune("T_VARIANT", 0)},
        {"group_size", 1}};
  }

  std::uint64_t level_bytes(int level) const { return leaf_.levels[level].rows * row_bytes(); }

  /// How many levels stay in L2 together. Each half of a large GPU's L2 keeps its own copy.
  int levels_in_cache(int n_active) const {
    std::uint64_t largest = 0;
    for (int level = 0; level < n_active; ++level) largest = std::max(largest, level_bytes(level));
    return static_cast<int>(std::clamp<std::uint64_t>(launcher_.limits().l2_bytes / 3 / largest, 1,
                                                      max_levels_per_launch));
  }

  /// For a kernel that unrolls its group of levels.
  void fix_group_size(int group_size) { kernel_.constants.back().value = group_size; }

  /// A block takes some points through a group of levels. Blocks start in order, so all points of
  /// a chunk are done with one group before the next.
  void run_groups(const char* header, const char* entry, int begin, int end, int group_size) {
    const int block_size = tune("T_BLOCK", 256);
    const std::int64_t n_tiles = divide_up(arguments.n_points * lanes_, block_size);
    const std::int64_t n_chunks =
        std::min<std::int64_t>(divide_up(arguments.n_points, 1 << tune("T_CHUNK", 30)), 65535);
    arguments.group_size = group_size;
    for_each_batch(begin, end, [&](int n_levels) {
      launch(header, entry, block_size,
             {{static_cast<unsigned>(divide_up(n_tiles, n_chunks)),
               static_cast<unsigned>(divide_up(n_levels, group_size)),
               static_cast<unsigned>(n_chunks)}});
    });
  }

  /// `n_blocks` blocks share each level.
  void run_levels(const char* entry, int begin, int end, int block_size, std::int64_t n_blocks,
                  std::uint64_t shared_bytes) {
    for_each_batch(begin, end, [&](int n_levels) {
      launch("scatter.cuh", entry, block_size,
             {{static_cast<unsigned>(n_blocks), static_cast<unsigned>(n_levels), 1},
              static_cast<unsigned>(shared_bytes)});
    });
  }

 private:
  std::size_t row_bytes() const { return leaf_.n_features * size_of(table_dtype_); }

  template <class Visit>
  void for_each_batch(int begin, int end, Visit visit) {
    const std::size_t n_words = leaf_.words_per_level();
    for (int first = begin; first < end; first += max_levels_per_launch) {
      arguments.first_level = first;
      arguments.n_levels = std::min(max_levels_per_launch, end - first);
      std::uint32_t* word = packet_.levels;
      for (int level = first; level < first + arguments.n_levels; ++level) {
        *word++ = static_cast<std::uint32_t>(leaf_.levels[level].offset);
        *word++ = static_cast<std::uint32_t>(leaf_.levels[level].rows);
        word = std::copy_n(&leaf_.level_constants[level * n_words], n_words, word);
      }
      visit(arguments.n_levels);
    }
  }

  void launch(const char* header, const char* entry, int block_size, const LaunchShape& shape) {
    kernel_.header = header;
    kernel_.entry = entry;
    kernel_.block_size = block_size;
    launcher_.launch(kernel_, shape, &packet_);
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

/// The leading levels that fit in shared memory, and are hit often enough to pay for the copy.
int count_crowded_levels(const TableLaunch& launch, const TableLeaf& leaf, int n_active,
                         const DeviceLimits& limits) {
  const auto n_updates = static_cast<std::uint64_t>(launch.arguments.n_points) * leaf.n_corners;
  int count = 0;
  while (count < std::min({n_active, max_levels_per_launch, tune("T_CROWD", 99)}) &&
         launch.level_bytes(count) <= static_cast<std::uint64_t>(limits.shared_bytes) &&
         n_updates >=
             std::max<std::uint64_t>(
                 1 << 17, leaf.levels[count].rows * limits.n_multiprocessors / (count + 1))) {
    ++count;
  }
  return count;
}

}  // namespace

void CudaBackend::gather(const TableLeaf& leaf, int n_active, const Operands& operands, View y) {
  TableLaunch launch = reading_launch(launcher_, leaf, operands, y);
  // A group fills a sector of the output, or half of one where that keeps the table in L2.
  const int levels_per_sector = std::max<int>(1, 32 / (leaf.n_features * size_of(y.dtype)));
  int group_size =
      std::clamp<int>(std::bit_floor<unsigned>(launch.levels_in_cache(leaf.n_levels())),
                      divide_up(levels_per_sector, 2), levels_per_sector);
  // The group is unrolled, which takes long to compile when a level is much code.
  group_size = std::min(group_size, leaf.n_inputs > 8 ? 1 : leaf.n_inputs > 5 ? 4 : 8);
  group_size = tune("T_GATHER", group_size);
  launch.fix_group_size(group_size);
  launch.run_groups("gather.cuh", "gather", 0, n_active, group_size);
}

void CudaBackend::input_gradient(const TableLeaf& leaf, int n_active, const Operands& operands,
                                 ConstView dy, View dx) {
  TableLaunch launch = reading_launch(launcher_, leaf, operands, dy);
  launch.arguments.dx = matrix_of(dx);
  // Groups add to dx in any order.
  const int group_size =
      deterministic_ ? max_levels_per_launch : tune("T_IG", launch.levels_in_cache(n_active));
  launch.run_groups("gather.cuh", "input_gradient", 0, n_active, group_size);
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
  const int group_size = tune("T_SCATTER", launch.levels_in_cache(n_active));

  if (scratch) {
    launcher_.clear(scratch, deterministic_scatter_bytes(leaf));
    launch.arguments.fixed_point = {
        static_cast<long long*>(scratch), leaf.levels.front().offset,
        static_cast<int>(std::bit_width<std::uint64_t>(dy.n_points * leaf.n_corners))};
    launch.run_groups("scatter.cuh", "find_exponents", 0, n_active, max_levels_per_launch);
    launch.run_groups("scatter.cuh", "scatter_fixed_point", 0, n_active, divide_up(group_size, 2));
    launch.run_levels("add_fixed_point", 0, n_active, 256, 4 * limits.n_multiprocessors, 0);
    return;
  }

  const int n_crowded = count_crowded_levels(launch, leaf, n_active, limits);
  if (n_crowded > 0) {
    std::uint64_t shared_bytes = 0;
    for (int level = 0; level < n_crowded; ++level)
      shared_bytes = std::max(shared_bytes, launch.level_bytes(level));
    launch.run_levels("scatter_shared", 0, n_crowded, leaf.n_inputs > 4 ? 512 : shared_block_size,
                      std::max(1, limits.n_multiprocessors / n_crowded), shared_bytes);
  }
  launch.run_groups("scatter.cuh", "scatter", n_crowded, n_active, group_size);
}

}  // namespace tinyenc::cuda
