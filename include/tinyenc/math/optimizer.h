// A stack of optimizers as one pass over the parameters.
//
// The pass takes two types from its back end. `Lanes` has a number type `Real` of adjacent values,
// and moves it to and from memory. `Stack` names the rule and the wrappers around it, which are
// constants in a GPU's kernel.
#pragma once

#include "tinyenc/math/schedule.h"

namespace tinyenc::math {

/// A run has stalled once its steps that overflowed outnumber the others by this many.
inline constexpr u32 max_excess_overflows = 32;

/// What the kernels of a step tell each other, and those of the next. It starts as zeros.
struct StepMemory {
  Tick ticks[max_optimizers];
  u32 excess_overflows;
  u32 has_left_out_values;  ///< whether the latest pass met a gradient that it could not use
  u32 skips_group;          ///< whether the squares of Novograd's present group overflowed
  /// The host's latest learning rates. Those in a CUDA graph's arguments cannot change.
  struct Rates {
    u32 are_given;
    float of[max_optimizers];
  } rates;
};

/// Host memory, where a step leaves news so that no one has to wait for it.
struct Notice {
  u32 n_skipped, has_stalled;
  u32 point_order;  ///< the `PointOrder` of the latest batch that was looked at
};

/// The settings of Adam, SGD or Novograd for one kind of parameter: matrix or table.
struct RuleSettings {
  float rate_factor;
  float beta1, beta2, log_beta1, log_beta2, epsilon;
  float l2_reg, relative_decay, absolute_decay;
  float max_param, max_gradient;
  bool is_frozen, skips_zero_gradient;
};

/// An EMA, Average, Batched or Lookahead around a rule.
struct Wrapper {
  OptimizerKind kind;
  int index;  ///< among the ticks
  u32 period;
  float alpha;
  float* values;   ///< the inference parameters, or Batched's sum of gradients
  float* samples;  ///< Average's history: `period` rows that lie `sample_stride` apart
  i64 sample_stride;
};

/// Adam's three arrays may take turns in runs of this many values. A row's state then lies
/// together, and a GPU's memory charges for each place that it visits more than for the bytes.
inline constexpr int interleaved_run = 8;

TINYENC_FN i64 interleaved_index(i64 i) { return i + 2 * (i & -i64(interleaved_run)); }

/// Adjacent parameters with one rule and the same wrappers. Every pointer is to the first of them.
struct Segment {
  i64 size;
  i64 n_matrix_params;  ///< these come first, and the rest belong to tables
  float* params;
  float* gradient;
  unsigned short* half_params;  ///< a float16 copy to keep up to date, or null
  bool clears_gradient;
  StepMemory* memory;

  OptimizerKind rule;
  int rule_index;
  RuleSettings for_matrices, for_tables;
  float* first_moments;
  float* second_moments;     ///< Novograd has one for the whole segment
  float* param_steps;        ///< Adam's count for each parameter, which stops at 2^24
  bool interleaves_moments;  ///< whether those three go by `interleaved_index`, only on a GPU

  int n_wrappers;
  Wrapper wrappers[max_wrappers];  ///< outermost first
};

/// The `Stack` of a back end that looks at the segment as it runs.
struct RunTimeStack {
  static TINYENC_FN OptimizerKind rule(const Segment& segment) { return segment.rule; }
  static TINYENC_FN i64 index_in_moments(i64 i) { return i; }
  static TINYENC_FN int n_wrappers(const Segment& segment) { return segment.n_wrappers; }
  static TINYENC_FN OptimizerKind wrapper(const Segment& segment, int depth) {
    return segment.wrappers[depth].kind;
  }
};

/// 1 - e^x for x <= 0, accurate near 0. The series serves x / 32, and each squaring doubles that.
template <class Real>
TINYENC_FN Real one_minus_exp(Real x) {
  const Real y = select(x < Real(-18.f), Real(-18.f), x) * Real(1.f / 32);
  Real series = fma(y, Real(1.f / 120), Real(1.f / 24));
  series = fma(y, series, Real(1.f / 6));
  series = fma(y, series, Real(0.5f));
  Real result = -y * fma(y, series, Real(1.f));
  TINYENC_UNROLL
  for (int i = 0; i < 5; ++i) result = result * (Real(2.f) - result);
  return result;
}

template <class Real>
TINYENC_FN Real finite_or_zero(Real x) {
  return select(absolute(x) < Real(largest_float), x, Real(0.f));
}

/// Adam can square any gradient below this.
inline constexpr float max_squarable = 1.8e19f;

/// Gives `otherwise` in place of each value that is not below `bound`, and says that it did.
template <class Lanes, class Real>
TINYENC_FN Real usable(const Segment& segment, const RuleSettings& settings, Real value,
                       float bound, float otherwise) {
  const auto is_usable = absolute(value) < Real(bound);
  // A step that is skipped whole has been counted already.
  if (!Lanes::is_zero(select(is_usable, Real(0.f), Real(1.f))) && !settings.is_frozen &&
      segment.memory->ticks[0].call != 0) {
    Lanes::set_flag(segment.memory->has_left_out_values);
  }
  return select(is_usable, value, Real(otherwise));
}

template <class Real>
TINYENC_FN Real mix(Real from, Real to, float share) {
  return from + (to - from) * Real(share);
}

template <class Real>
TINYENC_FN Real decayed(const RuleSettings& rule, Real w, Real rate) {
  return (Real(1.f) - rate * Real(rule.relative_decay)) * w -
         rate * Real(rule.absolute_decay) * sign(w);
}

/// A parameter whose gradient is NaN stays as it is, and so does its state.
template <class Lanes, class Real>
TINYENC_FN Real adam(const Segment& segment, const RuleSettings& rule, const Tick& tick, i64 i,
                     Real w, Real gradient) {
  const Real old_m = Lanes::load(segment.first_moments + i);
  const Real old_v = Lanes::load(segment.second_moments + i);
  const Real old_k = Lanes::load(segment.param_steps + i);

  const float most = rule.max_gradient < max_squarable ? rule.max_gradient : max_squarable;
  const Real g = clamp(gradient + Real(rule.l2_reg) * w, -most, most);
  const Real m = Real(rule.beta1) * old_m + Real(1 - rule.beta1) * g;
  // A moment that stayed infinite would freeze its parameter.
  const Real v =
      Real(rule.beta2) * select(old_v < Real(largest_float), old_v, Real(largest_float)) +
      Real(1 - rule.beta2) * (g * g);
  const Real k = old_k + Real(1.f);
  const Real rate = Real(rule.rate_factor * tick.rate) *
                    sqrt(one_minus_exp(k * Real(rule.log_beta2))) /
                    one_minus_exp(k * Real(rule.log_beta1));
  const Real quotient = rate / (sqrt(v) + Real(rule.epsilon));
  const Real moved = decayed(rule, w, rate) - clamp(quotient, tick.low, tick.high) * m;

  const auto is_updated = absolute(gradient) > Real(rule.skips_zero_gradient ? 0.f : -1.f);
  Lanes::store(segment.first_moments + i, select(is_updated, m, old_m));
  Lanes::store(segment.second_moments + i, select(is_updated, v, old_v));
  Lanes::store(segment.param_steps + i, select(is_updated, k, old_k));
  return select(is_updated, clamp(moved, -rule.max_param, rule.max_param), w);
}

template <class Real>
TINYENC_FN Real sgd(const RuleSettings& rule, const Tick& tick, Real w, Real g) {
  return w - Real(tick.rate) * (g + Real(rule.l2_reg) * w);
}

/// Novograd's first half, which the back end calls once with the sum over the whole segment.
TINYENC_FN void update_novograd_moment(const Segment& segment, float sum_of_squares) {
  StepMemory& memory = *segment.memory;
  if (memory.ticks[segment.rule_index].call == 0) return;
  memory.skips_group = !(sum_of_squares < largest_float);
  memory.has_left_out_values |= memory.skips_group;
  if (memory.skips_group) return;
  float& moment = *segment.second_moments;
  const float beta2 = moment == 0 ? 0 : segment.for_matrices.beta2;
  moment = beta2 * finite_or_zero(moment) + (1 - beta2) * sum_of_squares;
}

template <class Lanes, class Real>
TINYENC_FN Real novograd(const Segment& segment, const RuleSettings& rule, const Tick& tick, i64 i,
                         Real w, Real g) {
  if (segment.memory->skips_group) return w;
  const float beta1 = tick.call == 1 ? 0 : rule.beta1;
  const Real m = Real(beta1) * Lanes::load(segment.first_moments + i) +
                 Real(1 - beta1) * g / Real(sqrt(*segment.second_moments) + rule.epsilon);
  Lanes::store(segment.first_moments + i, m);
  const Real rate = tick.rate;
  return decayed(rule, w, rate) - rate * m;
}

/// The gradient that reaches the rule on a step that calls it. This changes nothing.
TINYENC_FN float gradient_at_rule(const Segment& segment, i64 i) {
  float g = finite_or_zero(segment.gradient[i]);
  for (int depth = 0; depth < segment.n_wrappers; ++depth) {
    const Wrapper& wrapper = segment.wrappers[depth];
    if (wrapper.kind != OptimizerKind::Batched) continue;
    g = (wrapper.values[i] + g) * segment.memory->ticks[wrapper.index].share;
  }
  return g;
}

/// Adds `w` to an Average's history, and returns the new mean.
template <class Lanes, class Real>
TINYENC_FN Real average(const Wrapper& wrapper, u32 call, i64 i, Real mean, Real w) {
  const auto sample = [&](u32 row) TINYENC_LAMBDA {
    return wrapper.samples + row * wrapper.sample_stride + i;
  };
  const u32 row = call % wrapper.period;
  const Real dropped = call > wrapper.period ? Lanes::load(sample(row)) : mean;
  Lanes::store(sample(row), w);
  const Real count = float(min(call, wrapper.period));
  if (row != 0) return mean + (w - dropped) / count;
  // Summing afresh once a round keeps rounding errors from building up.
  Real sum = w;
  for (u32 other = 1; other < wrapper.period; ++other) sum = sum + Lanes::load(sample(other));
  return sum / count;
}

/// Takes the parameters at index `i` of a segment, which are all of one kind, through the stack.
/// `take_gradient()` gives their gradient.
template <class Lanes, class Stack, class TakeGradient>
TINYENC_FN void update(const Segment& segment, const RuleSettings& settings, i64 i,
                       TakeGradient take_gradient) {
  using Real = typename Lanes::Real;
  using Kind = OptimizerKind;
  const Kind rule = Stack::rule(segment);
  const int n_wrappers = Stack::n_wrappers(segment);

  const Tick* const ticks = segment.memory->ticks;
  const Tick tick = ticks[segment.rule_index];
  Real g = take_gradient();
  if (n_wrappers == 0 && settings.skips_zero_gradient && Lanes::is_zero(g)) return;
  Real w = Lanes::load(segment.params + i);
  bool has_moved = false;

  TINYENC_UNROLL
  for (int depth = 0; depth < n_wrappers; ++depth) {
    const Wrapper& wrapper = segment.wrappers[depth];
    const Kind kind = Stack::wrapper(segment, depth);
    if (kind != Kind::Batched && kind != Kind::Lookahead) continue;
    const Tick outer = ticks[wrapper.index];
    if (outer.call == 0) continue;
    if (kind == Kind::Batched) {
      const Real sum =
          Lanes::load(wrapper.values + i) + usable<Lanes>(segment, settings, g, largest_float, 0);
      Lanes::store(wrapper.values + i, outer.share == 0 ? sum : Real(0.f));
      g = sum * Real(outer.share);
    } else if ((outer.call - 1) % wrapper.period == 0) {
      if (outer.call > 1) w = mix(Lanes::load(wrapper.values + i), w, wrapper.alpha);
      Lanes::store(wrapper.values + i, w);
      has_moved = true;
    }
  }

  const bool is_skipped = settings.is_frozen || (settings.skips_zero_gradient && Lanes::is_zero(g));
  if (tick.call != 0 && !is_skipped) {
    const bool is_squared = rule == Kind::Adam && settings.max_gradient >= max_squarable;
    g = usable<Lanes>(segment, settings, g, is_squared ? max_squarable : largest_float,
                      rule == Kind::Adam ? bit_cast<float>(0x7fc00000u) : 0);
    if (rule == Kind::Adam)
      w = adam<Lanes>(segment, settings, tick, Stack::index_in_moments(i), w, g);
    if (rule == Kind::Sgd) w = sgd(settings, tick, w, g);
    if (rule == Kind::Novograd) w = novograd<Lanes>(segment, settings, tick, i, w, g);
    has_moved = true;
  }
  if (has_moved) Lanes::store_params(segment, i, w);

  Real inference = w;
  TINYENC_UNROLL
  for (int depth = n_wrappers - 1; depth >= 0; --depth) {
    const Wrapper& wrapper = segment.wrappers[depth];
    const Kind kind = Stack::wrapper(segment, depth);
    if (kind == Kind::Batched) continue;
    const Tick outer = ticks[wrapper.index];
    const Real nested = inference;
    inference = Lanes::load(wrapper.values + i);
    if (outer.call == 0 || kind == Kind::Lookahead) continue;
    inference = kind == Kind::Ema ? mix(inference, nested, outer.share)
                                  : average<Lanes>(wrapper, outer.call, i, inference, w);
    Lanes::store(wrapper.values + i, inference);
  }
}

/// The same, with the gradient that the segment points to.
template <class Lanes, class Stack>
TINYENC_FN void update(const Segment& segment, const RuleSettings& settings, i64 i) {
  update<Lanes, Stack>(segment, settings, i, [&]() TINYENC_LAMBDA {
    const auto g = Lanes::load(segment.gradient + i);
    if (!Lanes::is_zero(g) && segment.clears_gradient) Lanes::store(segment.gradient + i, 0.f);
    return g;
  });
}

/// What the start of a step needs: it sums the loss, decides whether to skip, and counts.
struct StepStart {
  const float* loss_terms;
  int n_loss_terms;
  float* terms_to_clear;  ///< null, or the terms again, if the next step will add to them
  float* losses[2];       ///< the places that get the sum; either may be null
  const float* checked;   ///< the step is skipped unless these and the loss are finite
  i64 n_checked;
  bool is_captured;
  u32* n_skipped;
  Counters* counters;
  StepMemory* memory;
  Notice* notice;
  int n_optimizers;
  Schedule schedules[max_optimizers];
};

TINYENC_FN void start_step(const StepStart& start, float loss, bool checked_are_finite) {
  for (float* place : start.losses) {
    if (place) *place = loss;
  }
  const bool is_finite = checked_are_finite && 0 * loss == 0;
  if (!is_finite) start.notice->n_skipped = ++*start.n_skipped;

  StepMemory& memory = *start.memory;
  const bool has_new_rates = start.is_captured && memory.rates.are_given;
  const u32 excess = memory.excess_overflows;
  if (!is_finite || memory.has_left_out_values) {
    memory.has_left_out_values = 0;
    memory.excess_overflows = (excess + 1) % max_excess_overflows;
    if (excess + 1 == max_excess_overflows) start.notice->has_stalled = 1;
  } else if (excess > 0) {
    memory.excess_overflows = excess - 1;
  }
  advance(start.schedules, start.n_optimizers, is_finite, has_new_rates ? memory.rates.of : nullptr,
          start.counters, memory.ticks);
}

}  // namespace tinyenc::math
