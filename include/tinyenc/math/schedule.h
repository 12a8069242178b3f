// What each optimizer of a stack does on one call. This runs where the parameters are, so the host
// never has to know how many steps were taken or skipped.
#pragma once

#include "tinyenc/math/number.h"

namespace tinyenc::math {

/// The first three are rules, which change parameters. `Frozen` is the rule of the parameters that
/// a Composite leaves over.
enum class OptimizerKind {
  Adam,
  Sgd,
  Novograd,
  ExponentialDecay,
  Ema,
  Average,
  Batched,
  Lookahead,
  Composite,
  Frozen,
};

/// The optimizers of one config, and how deeply they nest. Both bound a kernel's arguments.
inline constexpr int max_optimizers = 32;
inline constexpr int max_wrappers = 7;

inline constexpr float largest_float = 0x1.fffffep127f;

/// The settings of one optimizer that depend on time. Optimizers are listed outermost first.
struct Schedule {
  OptimizerKind kind;
  int parent;  ///< -1 for the outermost
  u32 period;  ///< decay_interval, n_samples, batch_size_multiplier or n_steps
  u32 decay_start, decay_end;
  float decay;          ///< decay_base, EMA's decay or Adam's beta2
  float learning_rate;  ///< a rule's
  bool is_adabound;
};

/// What is remembered of one optimizer's calls.
struct Counters {
  u32 calls;
  u32 pending;  ///< the gradients that Batched has gathered since its last nested step
};

/// One optimizer's part in the present step.
struct Tick {
  u32 call;         ///< counted from 1, or 0 if this step does not reach the optimizer
  float rate;       ///< a rule's learning rate, or what a wrapper multiplies those inside it by
  float share;      ///< the weight of a new value in an EMA, or of each gradient in Batched's mean
  float low, high;  ///< the bounds of Adam's rate
};

TINYENC_FN double whole_power(double base, u32 exponent) {
  double result = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) {
    if (exponent & 1) result *= base;
  }
  return result;
}

/// What an ExponentialDecay multiplies the learning rates by on a call.
TINYENC_FN float decay_factor(const Schedule& schedule, u32 call) {
  const u32 elapsed = min(call - 1, schedule.decay_end);
  if (call == 0 || elapsed < schedule.decay_start) return 1;
  return float(whole_power(schedule.decay, 1 + (elapsed - schedule.decay_start) / schedule.period));
}

/// Counts a step, or leaves every counter as it is if the step is not `is_taken`. If there are
/// `new_rates`, they take the place of the schedules' learning rates.
TINYENC_FN void advance(const Schedule* schedules, int count, bool is_taken, const float* new_rates,
                        Counters* counters, Tick* ticks) {
  for (int i = 0; i < count; ++i) {
    const Schedule& schedule = schedules[i];
    Tick tick{0, 1, 0, 0, largest_float};
    bool is_called = is_taken;
    if (schedule.parent >= 0) {
      const Tick outer = ticks[schedule.parent];
      const bool is_held_back =
          schedules[schedule.parent].kind == OptimizerKind::Batched && outer.share == 0;
      is_called = outer.call != 0 && !is_held_back;
      tick.rate = outer.rate;
    }
    if (schedule.kind <= OptimizerKind::Novograd) {
      tick.rate *= new_rates ? new_rates[i] : schedule.learning_rate;
    }
    if (is_called) {
      Counters now = counters[i];
      tick.call = now.calls += now.calls != ~0u;
      if (schedule.kind == OptimizerKind::ExponentialDecay) {
        tick.rate *= decay_factor(schedule, tick.call);
      } else if (schedule.kind == OptimizerKind::Ema) {
        // This share removes the bias towards the initial values, as tiny-cuda-nn does.
        tick.share = float((1.0 - schedule.decay) / (1 - whole_power(schedule.decay, tick.call)));
      } else if (schedule.kind == OptimizerKind::Batched && ++now.pending >= schedule.period) {
        tick.share = 1 / float(now.pending);
        now.pending = 0;
      } else if (schedule.is_adabound) {
        const float z = (1 - schedule.decay) * float(tick.call);
        tick.low = 0.1f - 0.1f / (z + 1);
        tick.high = 0.1f + 0.1f / z;
      }
      counters[i] = now;
    }
    ticks[i] = tick;
  }
}

}  // namespace tinyenc::math
