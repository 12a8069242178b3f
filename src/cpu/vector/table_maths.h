// A table's loops run in stages, which hand a `BlockCorners` to each other. The stages here work
// out the rows and weights of the corners, with a point in each lane, for any count of features and
// stored type. Those of table_rows.h read and write the rows, for any encoding. So the compiler
// makes a copy for each encoding and one for each kind of row, and not one for each pair.
#pragma once

#include "cpu/vector/storage.h"

namespace tinyenc::cpu::TINYENC_CPU_PATH {

inline constexpr int max_table_inputs = 24;
inline constexpr int max_corners = 128;

/// The corners that a block of points reads in one level: a column of rows and weights for each.
struct BlockCorners {
  Inputs<max_table_inputs + 1> inputs;  ///< the last may be the ratio of a level of detail
  ColumnOf<u32> rows[max_corners];
  Column weights[max_corners];        ///< or their derivatives along the direction
  Column plain_weights[max_corners];  ///< filled when `weights` holds derivatives
  Column dx[max_table_inputs];
};

using Stage = void (*)(const TableJob&, int level, int n_points, BlockCorners&);

/// Fills the rows and the weights.
Stage corners_stage(const TableJob& job, bool directed);

/// Fills dx, given in `weights` the dot product of each corner's row with dy.
Stage pull_back_stage(const TableJob& job, bool directed);

}  // namespace tinyenc::cpu::TINYENC_CPU_PATH
