// An encoding without tables, for one block of a network's points while that is in the cache.
#pragma once

#include "cpu/cpu_backend.h"
#include "cpu/paths.h"

namespace tinyenc::cpu {

/// Whether a leaf's outputs are its inputs, as in a bare network.
inline bool copies_inputs(const FixedLeaf& leaf) {
  if (leaf.math != MathId::Identity || leaf.inputs.is_mapped()) return false;
  const auto identity = leaf.settings_as<math::Identity>();
  return identity.scale == 1 && identity.offset == 0;
}

inline void encode_block(const Path& path, const FusedEncoding& fused, std::int64_t first,
                         View features) {
  const ConstView x = rows(fused.operands.x, first, features.n_points);
  for (const FixedLeaf& leaf : fused.plan->fixed) {
    const View own = columns(features, leaf.first_output, leaf.width());
    if (copies_inputs(leaf)) {
      path.network.copy(leaf.inputs.part_of(x), own, false);
    } else {
      path.fixed.evaluate(job_of(leaf, {x, {}}), {0, x.n_points}, own);
    }
  }
}

inline void pull_back_block(const Path& path, const FusedEncoding& fused, std::int64_t first,
                            ConstView dfeatures) {
  static constexpr double zero = 0;  // Its bits are also those of a float32 zero.
  const std::int64_t count = dfeatures.n_points;
  const ConstView x = rows(fused.operands.x, first, count);
  const View dx = rows(fused.dx, first, count);
  const std::vector<FixedLeaf>& leaves = fused.plan->fixed;
  const bool first_covers_all = copies_inputs(leaves[0]) && leaves[0].width() == dx.n_features;
  if (!first_covers_all)
    path.network.copy({&zero, dx.dtype, count, dx.n_features, 0, 0}, dx, false);
  for (const FixedLeaf& leaf : leaves) {
    const ConstView dy = columns(dfeatures, leaf.first_output, leaf.width());
    const View own = leaf.inputs.part_of(dx);
    if (copies_inputs(leaf)) {
      path.network.copy(dy, own, !first_covers_all || &leaf != leaves.data());
    } else {
      path.fixed.input_gradient(job_of(leaf, {x, {}}), {0, count}, dy, own);
    }
  }
}

}  // namespace tinyenc::cpu
