// An encoding at one point, put together from the library's maths. Each kind of part has:
//
//   forward(params, x, y)                   writes its own outputs
//   backward(params, x, dy, dx, dparams)    adds to both gradients; `dparams` may be null
//
// A `Leaf` is a generated struct with the constants of one part.
#pragma once

#include "memory.cuh"
#include "tinyenc/math/fixed.h"
#include "tinyenc/math/input_map.h"
#include "tinyenc/math/lod.h"
#include "tinyenc/math/reduction.h"
#include "tinyenc/math/table.h"

namespace tinyenc::exported {

/// A Grid or a Permuto. A level that is off is not read, so it gives zeros even if it holds NaN.
template <class Leaf>
struct Table {
  static constexpr int D = Leaf::n_inputs, F = Leaf::n_features, n_levels = Leaf::n_levels;
  static constexpr int levels_at_once = unrolling<n_levels, n_levels * Leaf::n_corners, 256>;

  template <class Param>
  static TINYENC_FN void forward(const Param* params, const float* x, float* y) {
    x += Leaf::first_input;
    TINYENC_UNROLL_BY(levels_at_once)
    for (int l = 0; l < n_levels; ++l) {
      float sum[F] = {};
      if (const float level_weight = weight_of(l, x); level_weight > 0) {
        const auto gather = [&](int, u32 row, float weight) TINYENC_LAMBDA {
          float values[F];
          read_values<F, Leaf::alignment>(params + Leaf::offset(l) + row * F, values);
          TINYENC_UNROLL
          for (int f = 0; f < F; ++f) sum[f] = math::fma(weight, values[f], sum[f]);
        };
        Leaf::maths().template corners<D>(Leaf::level(l), x, math::AllCorners{}, gather);
        TINYENC_UNROLL
        for (int f = 0; f < F; ++f) sum[f] *= level_weight;
      }
      TINYENC_UNROLL
      for (int f = 0; f < F; ++f) y[Leaf::first_output + l * F + f] = sum[f];
    }
  }

  template <class Param>
  static TINYENC_FN void backward(const Param* params, const float* x, const float* dy, float* dx,
                                  float* dparams) {
    x += Leaf::first_input;
    TINYENC_UNROLL_BY(levels_at_once)
    for (int l = 0; l < n_levels; ++l) {
      const float level_weight = weight_of(l, x);
      float upstream[F];
      bool matters = false;
      TINYENC_UNROLL
      for (int f = 0; f < F; ++f) {
        upstream[f] = dy[Leaf::first_output + l * F + f] * level_weight;
        matters |= upstream[f] != 0;
      }
      if (!(level_weight > 0)) continue;
      const auto scatter = [&](int, u32 row, float weight) TINYENC_LAMBDA {
        float values[F];
        TINYENC_UNROLL
        for (int f = 0; f < F; ++f) values[f] = weight * upstream[f];
        add_values<F, Leaf::alignment>(dparams + Leaf::offset(l) + row * F, values);
      };
      const auto value_of = [&](int, u32 row) TINYENC_LAMBDA {
        float values[F], sum = 0;
        read_values<F, Leaf::alignment>(params + Leaf::offset(l) + row * F, values);
        TINYENC_UNROLL
        for (int f = 0; f < F; ++f) sum = math::fma(upstream[f], values[f], sum);
        return sum;
      };
      const auto maths = Leaf::maths();
      const auto level = Leaf::level(l);
      maths.template pull_back<D>(level, x, math::AllCorners{}, value_of, dx + Leaf::first_input);
      if (dparams && matters) maths.template corners<D>(level, x, math::AllCorners{}, scatter);
    }
  }

 private:
  static TINYENC_FN float weight_of(int level, [[maybe_unused]] const float* x) {
    if (level >= Leaf::n_active_levels) return 0;
    if constexpr (Leaf::lod == math::Lod::None) {
      return 1;
    } else {
      return math::level_weight(Leaf::lod, x[D], level, n_levels);
    }
  }
};

/// An encoding without parameters, or padding.
template <class Leaf>
struct Fixed {
  static constexpr int n_runs = Leaf::n_groups * Leaf::n_steps;
  static constexpr int runs_at_once = unrolling<n_runs, n_runs, 256>;

  template <class Param>
  static TINYENC_FN void forward(const Param*, const float* x, float* y) {
    TINYENC_UNROLL_BY(runs_at_once)
    for (int run = 0; run < n_runs; ++run) {
      const auto emit = [&](int i, float value) TINYENC_LAMBDA { y[output_of(run) + i] = value; };
      Leaf::maths().values(x + input_of(run), run % Leaf::n_steps, emit);
    }
  }

  template <class Param>
  static TINYENC_FN void backward(const Param*, const float* x, const float* dy, float* dx,
                                  float*) {
    TINYENC_UNROLL_BY(runs_at_once)
    for (int run = 0; run < n_runs; ++run) {
      const auto upstream = [&](int i) TINYENC_LAMBDA { return dy[output_of(run) + i]; };
      math::pull_back_step(Leaf::maths(), x + input_of(run), run % Leaf::n_steps, upstream,
                           dx + input_of(run));
    }
  }

 private:
  static TINYENC_FN int input_of(int run) {
    return Leaf::first_input + run / Leaf::n_steps * Leaf::group_inputs;
  }
  static TINYENC_FN int output_of(int run) { return Leaf::first_output + run * Leaf::step_width; }
};

/// A table or a fixed encoding that gets its inputs through a map.
template <class Map, class Part>
struct Mapped {
  static constexpr int n_columns = Map::capacity;

  template <class Param>
  static TINYENC_FN void forward(const Param* params, const float* x, float* y) {
    Part::forward(params, Inputs(x).mapped, y);
  }

  template <class Param>
  static TINYENC_FN void backward(const Param* params, const float* x, const float* dy, float* dx,
                                  float* dparams) {
    const Inputs inputs(x);
    float gradient[n_columns] = {};
    Part::backward(params, inputs.mapped, dy, gradient, dparams);
    Map().pull_back(inputs.picked, gradient);
    TINYENC_UNROLL
    for (int k = 0; k < n_columns; ++k) dx[Map().column(k)] += gradient[k];
  }

 private:
  struct Inputs {
    float picked[n_columns], mapped[n_columns];

    TINYENC_FN explicit Inputs(const float* x) {
      TINYENC_UNROLL
      for (int k = 0; k < n_columns; ++k) mapped[k] = picked[k] = x[Map().column(k)];
      Map().apply(mapped);
    }
  };
};

/// Parts that write every output once between them.
template <class... Parts>
struct Concatenation {
  template <class... Arguments>
  static TINYENC_FN void forward([[maybe_unused]] Arguments... arguments) {
    (Parts::forward(arguments...), ...);
  }

  template <class... Arguments>
  static TINYENC_FN void backward([[maybe_unused]] Arguments... arguments) {
    (Parts::backward(arguments...), ...);
  }
};

/// The sum or the product of parts whose outputs count from 0.
template <bool is_product, int first_output, int width, class... Parts>
struct Reduction {
  static constexpr int n_parts = sizeof...(Parts);
  static constexpr int outputs_at_once = unrolling<width, width * n_parts, 256>;

  template <class Param>
  static TINYENC_FN void forward(const Param* params, const float* x, float* y) {
    Values(params, x).reduce(-1, y + first_output);
  }

  template <class Param>
  static TINYENC_FN void backward(const Param* params, const float* x, const float* dy, float* dx,
                                  float* dparams) {
    if constexpr (is_product) {
      const Values values(params, x);
      float upstream[width];
      int part = 0;
      const auto times_the_others = [&]() TINYENC_LAMBDA {
        values.reduce(part++, upstream);
        TINYENC_UNROLL_BY(outputs_at_once)
        for (int i = 0; i < width; ++i) upstream[i] *= dy[first_output + i];
        return upstream;
      };
      (Parts::backward(params, x, times_the_others(), dx, dparams), ...);
    } else {
      (Parts::backward(params, x, dy + first_output, dx, dparams), ...);
    }
  }

 private:
  struct Values {
    float at[n_parts][width];

    template <class Param>
    TINYENC_FN Values(const Param* params, const float* x) {
      int part = 0;
      (Parts::forward(params, x, at[part++]), ...);
    }

    TINYENC_FN void reduce(int skipped, float* y) const {
      TINYENC_UNROLL_BY(outputs_at_once)
      for (int i = 0; i < width; ++i) {
        const auto value_of = [&](int part) TINYENC_LAMBDA { return at[part][i]; };
        y[i] = math::reduce<float>(is_product, n_parts, skipped, value_of);
      }
    }
  };
};

}  // namespace tinyenc::exported
