// The loops that read no table: encodings without parameters, and reductions.
#include "cpu/vector/mapped_inputs.h"

namespace tinyenc::cpu::TINYENC_CPU_PATH {
namespace {

/// An encoding yields its outputs in steps, such as one frequency's sine and cosine. They are
/// transposed through a tile of this many columns, which holds the widest step.
constexpr int tile_width = 64;

static_assert(math::max_group_inputs >= math::max_mapped_inputs);

struct Tile {
  /// One group's, or with a map those of all the leaf's groups.
  Inputs<math::max_group_inputs> inputs;
  Column outputs[tile_width];  ///< or their gradients
};

/// Some steps of one group.
struct Span {
  int first_input;  ///< among those of the tile
  Range steps;
  int n_points;
};

/// One encoding's maths. `pull_back` adds to the gradient of the tile's inputs.
struct Stages {
  using Stage = void (*)(const FixedJob&, const Span&, Tile&, Column* dx);
  int n_inputs, n_steps, step_width;
  Stage values, pull_back;
};

template <class Math, bool directed, bool pulls_back>
void run_steps(const FixedJob& job, const Span& span, Tile& tile, Column* sums) {
  const auto math =
      math::with_coefficients(load<Math>(static_cast<const char*>(job.settings)), job.coefficients);
  const auto [first_input, steps, n_points] = span;
  for (int i = 0; i < n_points; i += n_lanes) {
    Number<directed> x[math::group_capacity<Math>] = {}, dx[math::group_capacity<Math>] = {};
    for (int k = 0; k < math.n_inputs; ++k) x[k] = tile.inputs.number<directed>(first_input + k, i);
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
    for (int k = 0; pulls_back && k < math.n_inputs; ++k) {
      Scalar* sum = sums[first_input + k].at + i;
      store(sum, load<Real>(sum) + math::highest_order(dx[k]));
    }
  }
}

template <class Math>
Stages stages_of(const FixedJob& job, bool directed) {
  const auto math = load<Math>(static_cast<const char*>(job.settings));
  return {math.n_inputs, math.n_steps(), math.step_width(),
          directed ? run_steps<Math, true, false> : run_steps<Math, false, false>,
          directed ? run_steps<Math, true, true> : run_steps<Math, false, true>};
}

Stages stages_of(const FixedJob& job, bool directed) {
#define TINYENC_CHOOSE(Name) \
  if (job.math == MathId::Name) return stages_of<math::Name>(job, directed);
  TINYENC_FIXED_MATHS(TINYENC_CHOOSE)
#undef TINYENC_CHOOSE
  return {};
}

/// Calls visit(block, groups) with the inputs of those groups loaded.
template <class Visit>
void for_each_load(const FixedJob& job, const Stages& stages, Range points, Tile& tile,
                   Visit visit) {
  auto& inputs = tile.inputs;
  for_each_block(points, [&](Block block) {
    if (job.input_map) {
      read_mapped(job.input_map, job.operands, block, job.n_groups * stages.n_inputs, inputs.x,
                  inputs.direction);
      return visit(block, Range{0, job.n_groups});
    }
    for (std::int64_t group = 0; group < job.n_groups; ++group) {
      inputs.read(job.operands, block, group * stages.n_inputs, stages.n_inputs);
      visit(block, Range{group, group + 1});
    }
  });
}

/// Calls visit(span, first output, number of outputs) for each tile of the groups that are loaded.
template <class Visit>
void for_each_span(const Stages& stages, Block block, Range groups, Visit visit) {
  const int steps_per_tile = tile_width / stages.step_width;
  for (std::int64_t group = groups.begin; group < groups.end; ++group) {
    for (int step = 0; step < stages.n_steps; step += steps_per_tile) {
      const int count =
          stages.n_steps - step < steps_per_tile ? stages.n_steps - step : steps_per_tile;
      visit(Span{int(group - groups.begin) * stages.n_inputs, {step, step + count}, block.count},
            (group * stages.n_steps + step) * stages.step_width, count * stages.step_width);
    }
  }
}

void evaluate(const FixedJob& job, Range points, const View& y) {
  const Stages stages = stages_of(job, job.operands.x_direction.data);
  Tile tile;
  for_each_load(job, stages, points, tile, [&](Block block, Range groups) {
    for_each_span(stages, block, groups, [&](const Span& span, std::int64_t output, int width) {
      stages.values(job, span, tile, nullptr);
      store_columns(y, block, output, width, tile.outputs);
    });
  });
}

void input_gradient(const FixedJob& job, Range points, const ConstView& dy, const View& dx) {
  const Stages stages = stages_of(job, job.operands.x_direction.data);
  if (stages.n_inputs == 0) return;
  const Stages::Stage plain_stage =
      needs_plain_gradient(job.input_map, job.operands) ? stages_of(job, false).pull_back : nullptr;
  Tile tile;
  Column sums[math::max_group_inputs], plain_sums[math::max_group_inputs];
  for_each_load(job, stages, points, tile, [&](Block block, Range groups) {
    const int count = int(groups.end - groups.begin) * stages.n_inputs;
    for (int k = 0; k < count; ++k) sums[k] = {};
    for (int k = 0; plain_stage && k < count; ++k) plain_sums[k] = {};
    for_each_span(stages, block, groups, [&](const Span& span, std::int64_t output, int width) {
      load_columns(dy, block, output, width, tile.outputs);
      stages.pull_back(job, span, tile, sums);
      if (plain_stage) plain_stage(job, span, tile, plain_sums);
    });
    if (!job.input_map) return add_columns(dx, block, groups.begin * stages.n_inputs, count, sums);
    add_mapped_gradient(job.input_map, job.operands, block, count, sums, plain_sums, dx);
  });
}

/// A reduction treats all values alike, and its parts are contiguous. So it takes them as one long
/// row, `run_length` values at a time.
constexpr int run_length = 512;

template <bool directed>
void reduce_run(const Parts& parts, std::int64_t part_size, std::int64_t first, int count,
                Scalar* results) {
  for (int i = 0; i < count; i += n_lanes) {
    const auto read = [&](const void* all, int part) TINYENC_LAMBDA {
      const Scalar* from = static_cast<const Scalar*>(all) + part * part_size + first + i;
      if (i + n_lanes <= count) return load<Real>(from);
      Scalar lanes[n_lanes] = {};
      for (int lane = 0; i + lane < count; ++lane) lanes[lane] = from[lane];
      return load<Real>(lanes);
    };
    const auto number_of = [&](int part) TINYENC_LAMBDA {
      const Real value = read(parts.values, part);
      return math::Along<Real, directed>::make(value,
                                               directed ? read(parts.tangents, part) : value);
    };
    store(results + i, math::highest_order(math::reduce<Number<directed>>(
                           parts.is_product, parts.n_parts, parts.skipped, number_of)));
  }
}

/// Calls visit(element, index in the run) for the elements of a view that a run stands for.
template <class AnyView, class Visit>
TINYENC_FN void for_each_element(const AnyView view, std::int64_t first, int count, Visit visit) {
  with_type(view.dtype, [&]<class Stored>(Stored) TINYENC_LAMBDA {
    std::int64_t point = first / view.n_features, column = first % view.n_features;
    for (int done = 0; done < count; ++point, column = 0) {
      auto* row = element<Stored>(view, point, column);
      const std::int64_t rest = view.n_features - column;
      const int length = rest < count - done ? int(rest) : count - done;
      for (int i = 0; i < length; ++i) visit(row[i * view.feature_stride], done + i);
      done += length;
    }
  });
}

void reduce(const Parts& parts, Range points, const View& y) {
  const auto reduced = parts.tangents ? reduce_run<true> : reduce_run<false>;
  const std::int64_t end = points.end * y.n_features;
  for (std::int64_t first = points.begin * y.n_features; first < end; first += run_length) {
    const int count = end - first < run_length ? int(end - first) : run_length;
    Scalar results[run_length];
    reduced(parts, y.n_points * y.n_features, first, count, results);
    if (parts.factor.data) {
      for_each_element(parts.factor, first, count,
                       [&](auto factor, int i) TINYENC_LAMBDA { results[i] *= widen(factor); });
    }
    for_each_element(y, first, count,
                     [&](auto& output, int i) TINYENC_LAMBDA { narrow(results[i], output); });
  }
}

}  // namespace

const FixedLoops fixed_loops = {evaluate, input_gradient, reduce};

}  // namespace tinyenc::cpu::TINYENC_CPU_PATH
