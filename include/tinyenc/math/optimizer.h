// A stack of optimizers as one pass over the parameters.
//
// The pass takes two types from its back end. `Lanes` has a number type `Real` of adjacent values,
// and moves it to and from memory. `Stack` names the rule and the wrappers around it, which are
// constants in a GPU's kernel.
#pragma once

#include "tinyenc/math/schedule.h"

namespace tinyenc::math {

/// The settings of Adam, SGD or Novograd for one kind of parameter: matrix or table.
struct RuleSettings {
  float learning_rate;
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

/// Adjacent parameters with one rule and the same wrappers. Every pointer is to the first of them.
struct Segment {
  i64 size;
  i64 n_matrix_params;  ///< these come first, and the rest belong to tables
  float* params;
  float* gradient;
  unsigned short* half_params;  ///< a float16 copy to keep up to date, or null
  bool clears_gradient;
  const Tick* ticks;

  OptimizerKind rule;
  int rule_index;
  RuleSettings for_matrices, for_tables;
  float* first_moments;
  float* second_moments;  ///< Novograd has one for the whole segment
  float* param_steps;     ///< Adam's count for each parameter, which stops at 2^24

  int n_wrappers;
  Wrapper wrappers[max_wrappers];  ///< outermost first
};

/// The `Stack` of a back end that looks at the segment as it runs.
struct RunTimeStack {
  static TINYENC_FN OptimizerKind rule(const Segment& segment) { return segment.rule; }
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

template <class Real>
TINYENC_FN Real mix(Real from, Real to, float share) {
  return from + (to - from) * Real(share);
}

template <class Real>
TINYENC_FN Real decayed(const RuleSettings& rule, Real w, Real rate) {
  return (Real(1.f) - rate * Real(rule.relative_decay)) * w -
         rate * Real(rule.absolute_decay) * sign(w);
}

template <class Lanes, class Real>
TINYENC_FN Real adam(const Segment& segment, const RuleSettings& rule, const Tick& tick, i64 i,
                     Real w, Real gradient) {
  const Real old_m = Lanes::load(segment.first_moments + i);
  const Real old_v = Lanes::load(segment.second_moments + i);
  const Real old_k = Lanes::load(segment.param_steps + i);

  const Real g = clamp(gradient + Real(rule.l2_reg) * w, -rule.max_gradient, rule.max_gradient);
  const Real m = Real(rule.beta1) * old_m + Real(1 - rule.beta1) * g;
  const Real v = Real(rule.beta2) * old_v + Real(1 - rule.beta2) * (g * g);
  const Real k = old_k + Real(1.f);
  const Real rate = Real(rule.learning_rate * tick.rate_factor) *
                    sqrt(one_minus_exp(k * Real(rule.log_beta2))) /
                    one_minus_exp(k * Real(rule.log_beta1));
  // With an epsilon of 0 the quotient would be 0 / 0 where both the rate and v are 0.
  const Real root = sqrt(v) + Real(rule.epsilon);
  const Real quotient = select(rate > Real(0.f), rate / root, Real(0.f));
  const Real moved = decayed(rule, w, rate) - clamp(quotient, tick.low, tick.high) * m;

  const auto is_updated = absolute(gradient) > Real(rule.skips_zero_gradient ? 0.f : -1.f);
  Lanes::store(segment.first_moments + i, select(is_updated, m, old_m));
  Lanes::store(segment.second_moments + i, select(is_updated, v, old_v));
  Lanes::store(segment.param_steps + i, select(is_updated, k, old_k));
  return select(is_updated, clamp(moved, -rule.max_param, rule.max_param), w);
}

template <class Real>
TINYENC_FN Real sgd(const RuleSettings& rule, const Tick& tick, Real w, Real g) {
  return w - Real(rule.learning_rate * tick.rate_factor) * (g + Real(rule.l2_reg) * w);
}

/// Novograd's first half, which the back end calls once with the sum over the whole segment.
TINYENC_FN void update_novograd_moment(const Segment& segment, float sum_of_squares) {
  const u32 call = segment.ticks[segment.rule_index].call;
  if (call == 0) return;
  const float beta2 = call == 1 ? 0 : segment.for_matrices.beta2;
  const float moment = beta2 * *segment.second_moments + (1 - beta2) * sum_of_squares;
  *segment.second_moments = moment < largest_float ? moment : largest_float;
}

template <class Lanes, class Real>
TINYENC_FN Real novograd(const Segment& segment, const RuleSettings& rule, const Tick& tick, i64 i,
                         Real w, Real g) {
  const float beta1 = tick.call == 1 ? 0 : rule.beta1;
  const Real m = Real(beta1) * Lanes::load(segment.first_moments + i) +
                 Real(1 - beta1) * g / Real(sqrt(*segment.second_moments) + rule.epsilon);
  Lanes::store(segment.first_moments + i, m);
  const Real rate = rule.learning_rate * tick.rate_factor;
  return decayed(rule, w, rate) - rate * m;
}

/// The gradient that reaches the rule on a step that calls it. This changes nothing.
TINYENC_FN float gradient_at_rule(const Segment& segment, i64 i) {
  float g = finite_or_zero(segment.gradient[i]);
  for (int depth = 0; depth < segment.n_wrappers; ++depth) {
    const Wrapper& wrapper = segment.wrappers[depth];
    if (wrapper.kind != OptimizerKind::Batched) continue;
    g = (wrapper.values[i] + g) * segment.ticks[wrapper.index].share;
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
template <class Lanes, class Stack>
TINYENC_FN void update(const Segment& segment, const RuleSettings& settings, i64 i) {
  using Real = typename Lanes::Real;
  using Kind = OptimizerKind;
  const Kind rule = Stack::rule(segment);
  const int n_wrappers = Stack::n_wrappers(segment);

  Real g = Lanes::load(segment.gradient + i);
  const Tick tick = segment.ticks[segment.rule_index];
  const bool has_gradient = !Lanes::is_zero(g);
  if (has_gradient && segment.clears_gradient) Lanes::store(segment.gradient + i, Real(0.f));
  if (n_wrappers == 0 && settings.skips_zero_gradient && !has_gradient) return;
  g = finite_or_zero(g);
  Real w = Lanes::load(segment.params + i);
  bool has_moved = false;

  TINYENC_UNROLL
  for (int depth = 0; depth < n_wrappers; ++depth) {
    const Wrapper& wrapper = segment.wrappers[depth];
    const Kind kind = Stack::wrapper(segment, depth);
    if (kind != Kind::Batched && kind != Kind::Lookahead) continue;
    const Tick outer = segment.ticks[wrapper.index];
    if (outer.call == 0) continue;
    if (kind == Kind::Batched) {
      const Real sum = Lanes::load(wrapper.values + i) + g;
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
    if (rule == Kind::Adam) w = adam<Lanes>(segment, settings, tick, i, w, g);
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
    const Tick outer = segment.ticks[wrapper.index];
    const Real nested = inference;
    inference = Lanes::load(wrapper.values + i);
    if (outer.call == 0 || kind == Kind::Lookahead) continue;
    inference = kind == Kind::Ema ? mix(inference, nested, outer.share)
                                  : average<Lanes>(wrapper, outer.call, i, inference, w);
    Lanes::store(wrapper.values + i, inference);
  }
}

/// What the start of a step needs: it sums the loss, decides whether to skip, and counts.
struct StepStart {
  const float* loss_terms;
  int n_loss_terms;
  float* terms_to_clear;  ///< null, or the terms again, if the next step will add to them
  float* losses[2];       ///< the places that get the sum; either may be null
  const float* checked;   ///< the step is skipped unless these and the loss are finite
  i64 n_checked;
  float rate_factor;
  u32* n_skipped;
  u32* skip_notice;  ///< host memory that gets the new count when a step is skipped, or null
  Counters* counters;
  Tick* ticks;
  int n_optimizers;
  Schedule schedules[max_optimizers];
};

TINYENC_FN void start_step(const StepStart& start, float loss, bool checked_are_finite) {
  for (float* place : start.losses) {
    if (place) *place = loss;
  }
  const bool is_finite = checked_are_finite && 0 * loss == 0;
  if (!is_finite) {
    const u32 count = ++*start.n_skipped;
    if (start.skip_notice) *start.skip_notice = count;
  }
  advance(start.schedules, start.n_optimizers, is_finite, start.rate_factor, start.counters,
          start.ticks);
}

}  // namespace tinyenc::math
