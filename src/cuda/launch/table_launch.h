// The constants and the arguments of any kernel that reads or writes a table.
#pragma once

#include <algorithm>

#include "core/integers.h"
#include "cuda/cuda_backend.h"

namespace tinyenc::cuda {

struct Levels {
  int begin, end;
};

/// The arguments of a launch, followed by its levels as `LevelArguments`.
struct TablePacket {
  TableArguments table;
  std::uint32_t levels[max_argument_bytes / sizeof(std::uint32_t)];
};

/// Writes a level as `LevelArguments`, and gives the end of that.
inline std::uint32_t* pack_level(const TableLeaf& leaf, int level, std::uint32_t* word) {
  const std::size_t n_words = leaf.words_per_level();
  *word++ = static_cast<std::uint32_t>(leaf.levels[level].offset);
  *word++ = static_cast<std::uint32_t>(leaf.levels[level].rows);
  return std::copy_n(&leaf.level_constants[level * n_words], n_words, word);
}

/// One table's part of a call.
class TableLaunch {
 public:
  static constexpr int default_block_size = 128;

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
    const ConstView y_direction = operands.dy_direction;
    arguments.y_direction = matrix_of(y_direction);
    arguments.y_vector_width =
        std::min(vector_width(y), vector_width(y_direction.data ? y_direction : y));
    arguments.table = const_cast<void*>(table);
    arguments.table_direction = operands.params_direction;
    arguments.sorted = static_cast<const SortedPoints*>(operands.sorted_points);
    arguments.n_points = y.n_points;
    arguments.total_levels = leaf.n_levels();

    const auto addresses = reinterpret_cast<std::uintptr_t>(table) |
                           reinterpret_cast<std::uintptr_t>(operands.params_direction) |
                           leaf.levels.front().offset * size_of(table_dtype);
    // The kernel gets the leaf's own columns, so leaves in any place can share it.
    kernel_.leaves.push_back(
        {leaf.math, leaf.settings, leaf.inputs.map_words, 0, 0, 1, leaf.n_inputs});
    kernel_.constants = {
        {"levels_per_launch", max_levels_per_launch},
        {"input_type", operands.x.dtype},
        {"output_type", y.dtype},
        {"y_direction_type", type_or_none(y_direction)},
        {"table_type", table_dtype},
        {"n_inputs", leaf.n_inputs},
        {"n_corners", leaf.n_corners},
        {"has_corner_pairs", leaf.has_corner_pairs},
        {"n_features", leaf.n_features},
        {"feature_lanes", feature_lanes},
        {"lod", leaf.lod},
        {"is_sorted", operands.sorted_points != nullptr},
        {"directed", operands.x_direction.data != nullptr},
        {"has_table_direction", operands.params_direction != nullptr},
        {"rows_are_aligned", addresses % std::min<std::size_t>(16, row_bytes()) == 0}};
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
  void compile_for_group_size(int group_size) {
    kernel_.constants.push_back({"group_size", group_size});
  }

  /// For a kernel with other arguments too, which have no room for 16 levels of every kind.
  int fit_levels_beside(std::size_t other_bytes) {
    const std::size_t level_bytes = (2 + leaf_.words_per_level()) * sizeof(std::uint32_t);
    const std::size_t room = max_argument_bytes - other_bytes - sizeof(TableArguments);
    const auto count = std::min<std::size_t>(room / level_bytes, max_levels_per_launch);
    kernel_.constants.front().value = count;
    return static_cast<int>(count);
  }

  /// A block takes a tile of points through a group of levels. Blocks start in order, so all
  /// points are done with one group before the next.
  void run_groups(const char* header, const char* entry, Levels levels, int group_size) {
    arguments.group_size = group_size;
    run(header, entry, levels, default_block_size, n_tiles(default_block_size), group_size);
  }

  std::int64_t n_tiles(int block_size) const {
    return divide_up(arguments.n_points * lanes_, block_size);
  }

  /// Launches `n_blocks` blocks for each group of levels.
  void run(const char* header, const char* entry, Levels levels, int block_size,
           std::int64_t n_blocks, int group_size, std::size_t shared_bytes = 0) {
    kernel_.header = header;
    kernel_.entry = entry;
    kernel_.block_size = block_size;
    for (int first = levels.begin; first < levels.end; first += max_levels_per_launch) {
      pack_levels(first, std::min(max_levels_per_launch, levels.end - first));
      const auto n_groups =
          static_cast<unsigned>(divide_up(arguments.n_levels - arguments.n_riders, group_size));
      launcher_.launch(
          kernel_,
          {{static_cast<unsigned>(n_blocks), n_groups, 1}, static_cast<unsigned>(shared_bytes)},
          &packet_);
    }
  }

  /// Makes the first `n_active` levels a part of another kernel, and gives the arguments for them.
  const TablePacket& join(Kernel& other, int n_active) {
    other.constants.insert(other.constants.end(), kernel_.constants.begin(),
                           kernel_.constants.end());
    other.add_leaf(leaf_);
    return packet_for({0, n_active});
  }

  const TablePacket& packet_for(Levels levels) {
    pack_levels(levels.begin, levels.end - levels.begin);
    return packet_;
  }

 private:
  void pack_levels(int first, int count) {
    arguments.first_level = first;
    arguments.n_levels = count;
    std::uint32_t* word = packet_.levels;
    for (int level = first; level < first + count; ++level) word = pack_level(leaf_, level, word);
  }

  Launcher& launcher_;
  const TableLeaf& leaf_;
  DType table_dtype_;
  int lanes_;
  Kernel kernel_{};
  TablePacket packet_;
};

/// Half a warp, since the other half takes the other corner of a pair.
inline constexpr int max_feature_lanes = 16;

/// A lane moves 16 bytes at a time, so wider rows are shared.
inline int lanes_to_read(const TableLeaf& leaf, DType dtype) {
  return std::clamp<int>(leaf.n_features * size_of(dtype) / 16, 1, max_feature_lanes);
}

inline TableLaunch reading_launch(Launcher& launcher, const TableLeaf& leaf,
                                  const Operands& operands, ConstView y) {
  return {launcher,
          leaf,
          operands,
          y,
          operands.params,
          operands.params_dtype,
          lanes_to_read(leaf, operands.params_dtype)};
}

/// `has_integer_sums` is for the deterministic mode.
TableLaunch adding_launch(Launcher& launcher, const TableLeaf& leaf, const Operands& operands,
                          ConstView dy, void* gradient, bool has_integer_sums);

}  // namespace tinyenc::cuda
