// The loops that read no table: encodings without parameters, and reductions.
#include "cpu/vector/storage.h"

namespace tinyenc::cpu::TINYENC_CPU_PATH {
namespace {

/// An encoding yields its outputs in steps, such as one frequency's sine and cosine. They are
/// transposed through a tile of this many columns, which holds the widest step.
constexpr int tile_width = 64;

struct Tile {
  Inputs<math::max_group_inputs> inputs;
  Column outputs[tile_width];  ///< or their gradients
  Column dx[math::max_group_inputs];
};

/// One encoding's maths, on some steps of one group.
struct Stages {
  using Stage = void (*)(const void* settings, Range steps, int n_points, Tile&);
  int n_inputs, n_steps, step_width;
  Stage values, pull_back;
};

template <class Math, bool directed, bool pulls_back>
void run_steps(const void* settings, Range steps, int n_points, Tile& tile) {
  const auto math = load<Math>(static_cast<const char*>(settings));
  for (int i = 0; i < n_points; i += n_lanes) {
    Number<directed> x[math::max_group_inputs] = {}, dx[math::max_group_inputs] = {};
    for (int k = 0; k < Math::n_inputs; ++k) x[k] = tile.inputs.number<directed>(k, i);
    for (int step = steps.begin; step < steps.end; ++step) {
      Column* outputs = tile.outputs + (step - steps.begin) * math.step_width();
      if constexpr (pulls_back) {
        math::pull_back_step(
            math, x, step, [&](int c) TINYENC_LAMBDA { return load<Real>(outputs[c].at + i); }, dx);
      } else {
        math.values(x, step, [&](int c, Number<directed> value) TINYENC_LAMBDA {
          store(outputs[c].at + i, math::highest_order(value));
        });
      }
    }
    for (int k = 0; pulls_back && k < Math::n_inputs; ++k) {
      store(tile.dx[k].at + i, math::highest_order(dx[k]));
    }
  }
}

template <class Math>
Stages stages_of(const FixedJob& job) {
  const auto math = load<Math>(static_cast<const char*>(job.settings));
  const bool directed = job.operands.x_direction.data;
  return {Math::n_inputs, math.n_steps(), math.step_width(),
          directed ? run_steps<Math, true, false> : run_steps<Math, false, false>,
          directed ? run_steps<Math, true, true> : run_steps<Math, false, true>};
}

Stages stages_of(const FixedJob& job) {
#define TINYENC_CHOOSE(Name) \
  if (job.math == MathId::Name) return stages_of<math::Name>(job);
  TINYENC_FIXED_MATHS(TINYENC_CHOOSE)
#undef TINYENC_CHOOSE
  return {};
}

/// Calls visit(block, first input, steps, first output, number of outputs) with the inputs loaded.
template <class Visit>
void for_each_tile(const FixedJob& job, const Stages& stages, Range points, Tile& tile,
                   Visit visit) {
  const int steps_per_tile = tile_width / stages.step_width;
  for_each_block(points, [&](Block block) {
    for (std::int64_t group = 0; group < job.n_groups; ++group) {
      tile.inputs.read(job.operands, block, group * stages.n_inputs, stages.n_inputs);
      for (int step = 0; step < stages.n_steps; step += steps_per_tile) {
        const int count =
            stages.n_steps - step < steps_per_tile ? stages.n_steps - step : steps_per_tile;
        visit(block, group * stages.n_inputs, Range{step, step + count},
              (group * stages.n_steps + step) * stages.step_width, count * stages.step_width);
      }
    }
  });
}

void evaluate(const FixedJob& job, Range points, const View& y) {
  const Stages stages = stages_of(job);
  Tile tile;
  for_each_tile(job, stages, points, tile,
                [&](Block block, std::int64_t, Range steps, std::int64_t output, int width) {
                  stages.values(job.settings, steps, block.count, tile);
                  store_columns(y, block, output, width, tile.outputs);
                });
}

void input_gradient(const FixedJob& job, Range points, const ConstView& dy, const View& dx) {
  const Stages stages = stages_of(job);
  if (stages.n_inputs == 0) return;
  Tile tile;
  for_each_tile(job, stages, points, tile,
                [&](Block block, std::int64_t input, Range steps, std::int64_t output, int width) {
                  load_columns(dy, block, output, width, tile.outputs);
                  stages.pull_back(job.settings, steps, block.count, tile);
                  add_columns(dx, block, input, stages.n_inputs, tile.dx);
                });
}

template <bool directed>
Real reduce_column(const Parts& parts, const View& y, Block block, std::int64_t column, int i) {
  const auto read = [&](const void* all, int part) {
    Scalar lanes[n_lanes] = {};
    const std::int64_t point = part * y.n_points + block.first + i;
    for (int lane = 0; lane < n_lanes && i + lane < block.count; ++lane) {
      lanes[lane] = static_cast<const Scalar*>(all)[(point + lane) * y.n_features + column];
    }
    return load<Real>(lanes);
  };
  return math::highest_order(
      math::reduce<Number<directed>>(parts.is_product, parts.n_parts, parts.skipped, [&](int part) {
        const Real value = read(parts.values, part);
        return math::Along<Real, directed>::make(value,
                                                 directed ? read(parts.tangents, part) : value);
      }));
}

void reduce(const Parts& parts, Range points, const View& y) {
  const auto reduced = parts.tangents ? reduce_column<true> : reduce_column<false>;
  for_each_block(points, [&](Block block) {
    for (std::int64_t column = 0; column < y.n_features; ++column) {
      Column result;
      if (parts.factor.data) load_columns(parts.factor, block, column, 1, &result);
      for (int i = 0; i < block.count; i += n_lanes) {
        const Real value = reduced(parts, y, block, column, i);
        store(result.at + i, parts.factor.data ? value * load<Real>(result.at + i) : value);
      }
      store_columns(y, block, column, 1, &result);
    }
  });
}

}  // namespace

const FixedLoops fixed_loops = {evaluate, input_gradient, reduce};

}  // namespace tinyenc::cpu::TINYENC_CPU_PATH
