// The occupancy grid as a ray sees it, and a summary that rules out many of its cells at once.
#pragma once

#include "tinyenc/math/rays/team.h"

namespace tinyenc::math::rays {

template <class Real>
struct Box {
  Real low[3], high[3];

  TINYENC_FN explicit Box(const Real* corners) {
    for (int axis = 0; axis < 3; ++axis) low[axis] = corners[axis], high[axis] = corners[3 + axis];
  }
  TINYENC_FN bool holds(const Real* x) const {
    bool is_inside = true;
    for (int axis = 0; axis < 3; ++axis) is_inside &= x[axis] >= low[axis] && x[axis] <= high[axis];
    return is_inside;
  }
};

template <class Real>
struct OccupancyGrid {
  /// The summary has this many blocks of cells along each axis of a level, and a bit for each.
  static constexpr int n_blocks = 32;

  const Real* boxes;              ///< [n_levels, 6], each inside the next
  const unsigned char* binaries;  ///< [n_levels, resolution...]
  u32* summary;                   ///< [n_levels, x, y] with z along the bits, or null
  int n_levels, resolution[3];

  struct Level {
    int index;
    Box<Real> box;
    Real cells_per_unit[3];
  };

  struct Cell {
    int level;  ///< -1 outside the grid
    int at[3];
    bool is_occupied;
  };

  TINYENC_FN Level level_at(int index) const {
    Level level{index, Box<Real>(boxes + 6 * index), {}};
    for (int axis = 0; axis < 3; ++axis) {
      level.cells_per_unit[axis] = resolution[axis] / (level.box.high[axis] - level.box.low[axis]);
    }
    return level;
  }

  /// It never falls as x grows, however x is rounded, and is in range even for a NaN.
  TINYENC_FN int cell_along(int axis, Real x, const Level& level) const {
    const Real position = (x - level.box.low[axis]) * level.cells_per_unit[axis];
    return int(lesser(greater(Real(0), position), Real(resolution[axis] - 1)));
  }

  /// Leaves `level` at that of the cell, where the next point most likely is too.
  TINYENC_FN Cell cell_at(const Real* x, Level& level) const {
    int index = 0;
    while (index < n_levels - 1 && !Box<Real>(boxes + 6 * index).holds(x)) ++index;
    if (index != level.index) level = level_at(index);
    if (!level.box.holds(x)) return {-1, {}, false};
    Cell cell{index, {}, false};
    u32 flat = index;
    for (int axis = 0; axis < 3; ++axis) {
      cell.at[axis] = cell_along(axis, x[axis], level);
      flat = flat * resolution[axis] + cell.at[axis];
    }
    cell.is_occupied = binaries[flat] != 0;
    return cell;
  }

  /// A block has 2 to the power of this many cells along the axis.
  TINYENC_FN int block_shift(int axis) const {
    return bit_width(u32(resolution[axis] - 1) / n_blocks);
  }

  /// False only if no point in the box between a and b is in an occupied cell.
  TINYENC_FN bool may_be_occupied(const Real* a, const Real* b, Level& level) const {
    constexpr int most_words = 16;  // Beyond this, testing the intervals is as quick.
    for (int index = 0; index < n_levels; ++index) {
      if (index != level.index) level = level_at(index);
      int first[3], last[3];
      bool overlaps = true;
      for (int axis = 0; axis < 3; ++axis) {
        const Real low = lesser(a[axis], b[axis]), high = greater(a[axis], b[axis]);
        overlaps &= !(high < level.box.low[axis] || low > level.box.high[axis]);
        first[axis] = cell_along(axis, low, level) >> block_shift(axis);
        last[axis] = cell_along(axis, high, level) >> block_shift(axis);
      }
      if (!overlaps) continue;
      if ((last[0] - first[0] + 1) * (last[1] - first[1] + 1) > most_words) return true;
      u32 column = 0;
      for (int x = first[0]; x <= last[0]; ++x) {
        TINYENC_UNROLL_BY(1)
        for (int y = first[1]; y <= last[1]; ++y) {
          column |= summary[(index * n_blocks + x) * n_blocks + y];
        }
      }
      if (column & (~0u << first[2]) & (~0u >> (n_blocks - 1 - last[2]))) return true;
      if (level.box.holds(a) && level.box.holds(b)) break;
    }
    return false;
  }
};

/// Writes a grid's summary, with a team on each word. Callers may change `binaries` at any time, so
/// it is made again for each march.
template <class Real>
struct Summarize {
  static constexpr int n_blocks = OccupancyGrid<Real>::n_blocks;
  OccupancyGrid<Real> grid;

  constexpr i64 n_teams() const { return grid.n_levels * n_blocks * n_blocks; }

  template <class Team>
  TINYENC_FN void run(Team team, i64 word) const {
    const int level = int(word) / (n_blocks * n_blocks);
    u32 bits = 0;
    for (int z = 0; z < n_blocks; z += Team::size) {
      const int block[3] = {int(word) / n_blocks % n_blocks, int(word) % n_blocks, z + team.lane};
      bits |= team.ballot(is_occupied(level, block)) << z;
    }
    if (team.lane == 0) grid.summary[word] = bits;
  }

 private:
  TINYENC_FN bool is_occupied(int level, const int* block) const {
    int first[3], end[3];
    for (int axis = 0; axis < 3; ++axis) {
      first[axis] = block[axis] << grid.block_shift(axis);
      end[axis] = lesser((block[axis] + 1) << grid.block_shift(axis), grid.resolution[axis]);
    }
    u32 any = 0;
    for (int x = first[0]; x < end[0]; ++x) {
      for (int y = first[1]; y < end[1]; ++y) {
        const int row = ((level * grid.resolution[0] + x) * grid.resolution[1] + y);
        for (int z = first[2]; z < end[2]; ++z) any |= grid.binaries[row * grid.resolution[2] + z];
      }
    }
    return any != 0;
  }
};

}  // namespace tinyenc::math::rays
