// The stages that take a block of points through a leaf's input map, and its gradient back.
#pragma once

#include "cpu/vector/storage.h"

namespace tinyenc::cpu::TINYENC_CPU_PATH {

/// Fills the first `count` of the leaf's inputs, and their direction if there is one.
void read_mapped(const u32* map_words, const Operands& operands, Block block, int count, Column* x,
                 Column* direction);

/// Adds to dx what the gradient of the leaf's first `count` inputs is for the point's own columns.
/// With a direction, `gradient` holds derivatives along it, and a curved map also needs the `plain`
/// gradient.
void add_mapped_gradient(const u32* map_words, const Operands& operands, Block block, int count,
                         const Column* gradient, const Column* plain, const View& dx);

TINYENC_FN bool needs_plain_gradient(const u32* map_words, const Operands& operands) {
  return map_words && operands.x_direction.data && math::StoredInputMap{{map_words}}.is_curved();
}

}  // namespace tinyenc::cpu::TINYENC_CPU_PATH
