// The fields of the optimizers that wrap another.
#include "config/training.h"

namespace tinyenc::config {

void read_wrapper(Reader& reader, OptimizerNode& node) {
  using Kind = math::OptimizerKind;
  math::Schedule& schedule = node.schedule;
  if (schedule.kind == Kind::ExponentialDecay) {
    schedule.decay = keep_real(reader, "decay_base", 0.1f, Bounds::UpToOne,
                               "What each decay multiplies the learning rate by.");
    schedule.decay_start =
        keep_count(reader, "decay_start", 10'000, 0, "The steps before the first decay.");
    schedule.period =
        keep_count(reader, "decay_interval", 10'000, 1, "The steps from one decay to the next.");
    schedule.decay_end =
        keep_count(reader, "decay_end", 10'000'000, 0, "The steps after which no decay comes.");
  } else if (schedule.kind == Kind::Ema) {
    schedule.decay = keep_real(reader, "decay", 0.99f, Bounds::BelowOne,
                               "How much of the average is kept at each step.");
    keep_boolean(reader, "full_precision", false, "Has no effect: the average is always float32.");
  } else if (schedule.kind == Kind::Average) {
    schedule.period = keep_count(reader, "n_samples", 128, 1,
                                 "The steps to average. Each keeps a copy of the parameters.");
  } else if (schedule.kind == Kind::Batched) {
    schedule.period = keep_count(reader, "batch_size_multiplier", 16, 1,
                                 "The gradients that are averaged for one nested step.");
  } else {
    node.alpha = keep_real(reader, "alpha", 0.5f, Bounds::UpToOne,
                           "How far the slow parameters move towards the fast ones.");
    schedule.period = keep_count(reader, "n_steps", 16, 1, "The steps between two such moves.");
  }
}

}  // namespace tinyenc::config
