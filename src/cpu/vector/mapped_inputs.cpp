#include "cpu/vector/mapped_inputs.h"

namespace tinyenc::cpu::TINYENC_CPU_PATH {
namespace {

using Map = math::StoredInputMap;

struct Picked : Inputs<Map::capacity> {
  Picked(const Map& map, const Operands& operands, Block block) {
    for (int k = 0; k < map.n_inputs(); ++k) {
      load_columns(operands.x, block, map.column(k), 1, x + k);
      if (operands.x_direction.data) {
        load_columns(operands.x_direction, block, map.column(k), 1, direction + k);
      }
    }
  }
};

template <bool directed>
void apply(const Map& map, const Picked& picked, int n_points, int count, Column* x,
           Column* direction) {
  for (int i = 0; i < n_points; i += n_lanes) {
    Number<directed> values[Map::capacity];
    for (int k = 0; k < map.n_inputs(); ++k) values[k] = picked.number<directed>(k, i);
    map.apply(values);
    for (int k = 0; k < count; ++k) {
      store(x[k].at + i, math::primal(values[k]));
      if constexpr (directed) store(direction[k].at + i, values[k].tangent);
    }
  }
}

/// The result takes the place of the picked columns.
template <bool directed>
void pull_back(const Map& map, Picked& picked, int n_points, int count, const Column* gradient,
               const Column* plain) {
  for (int i = 0; i < n_points; i += n_lanes) {
    Number<directed> x[Map::capacity], sums[Map::capacity];
    for (int k = 0; k < map.n_inputs(); ++k) {
      const auto read = [&](const Column* columns) TINYENC_LAMBDA {
        return k < count ? load<Real>(columns[k].at + i) : Real(Scalar(0));
      };
      x[k] = picked.number<directed>(k, i);
      sums[k] =
          math::Along<Real, directed>::make(read(directed ? plain : gradient), read(gradient));
    }
    map.pull_back(x, sums);
    for (int k = 0; k < map.n_inputs(); ++k) {
      store(picked.x[k].at + i, math::highest_order(sums[k]));
    }
  }
}

}  // namespace

void read_mapped(const u32* map_words, const Operands& operands, Block block, int count, Column* x,
                 Column* direction) {
  const Map map{{map_words}};
  const auto stage = operands.x_direction.data ? apply<true> : apply<false>;
  stage(map, Picked(map, operands, block), block.count, count, x, direction);
}

void add_mapped_gradient(const u32* map_words, const Operands& operands, Block block, int count,
                         const Column* gradient, const Column* plain, const View& dx) {
  const Map map{{map_words}};
  Picked picked(map, operands, block);
  // Without curves, the derivative of a gradient goes back as a gradient does.
  const auto stage = needs_plain_gradient(map_words, operands) ? pull_back<true> : pull_back<false>;
  stage(map, picked, block.count, count, gradient, plain);
  for (int k = 0; k < map.n_inputs(); ++k) add_columns(dx, block, map.column(k), 1, picked.x + k);
}

}  // namespace tinyenc::cpu::TINYENC_CPU_PATH
