// A table's loops run in stages that meet in a `Stencil`. These stages have a point in each lane,
// and know nothing of features or stored types; those of table_rows.h know no encoding. So the
// two multiply neither each other's code nor its build time.
#pragma once

#include "cpu/vector/storage.h"

namespace tinyenc::cpu::TINYENC_CPU_PATH {

inline constexpr int max_table_inputs = 24;
inline constexpr int max_corners = 128;

/// What a block of points reads in one level.
struct Stencil {
  Inputs<max_table_inputs> inputs;
  ColumnOf<u32> rows[max_corners];
  Column weights[max_corners];        ///< or their derivatives along the direction
  Column plain_weights[max_corners];  ///< filled when `weights` holds derivatives
  Column dx[max_table_inputs];
};

using Stage = void (*)(const TableJob&, int level, int n_points, Stencil&);

/// Fills the rows and the weights.
Stage corners_stage(const TableJob& job, bool directed);

/// Fills dx, given in `weights` the dot product of each corner's row with dy.
Stage pull_back_stage(const TableJob& job, bool directed);

}  // namespace tinyenc::cpu::TINYENC_CPU_PATH
