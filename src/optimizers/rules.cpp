// The fields of the optimizers that change parameters themselves.
#include <algorithm>
#include <cmath>

#include "config/training.h"

namespace tinyenc::config {
namespace {

using math::RuleSettings;

/// The square of a smaller gradient vanishes in float32, and its step would have no bound.
constexpr float smallest_epsilon = 1e-19f;

void read_moments(Reader& reader, RuleSettings& rule, Bounds epsilon_bounds) {
  rule.beta1 = keep_real(reader, "beta1", 0.9f, Bounds::BelowOne,
                         "How much of the gradient's running mean is kept at each step.");
  rule.beta2 = keep_real(reader, "beta2", 0.999f, Bounds::BelowOne,
                         "How much of the squared gradient's running mean is kept at each step.");
  rule.epsilon = keep_real(reader, "epsilon", 1e-8f, epsilon_bounds,
                           "Added to the root of that mean before dividing by it.");
  rule.epsilon = std::max(rule.epsilon, smallest_epsilon);
  rule.log_beta1 = float(std::log(double{rule.beta1}));
  rule.log_beta2 = float(std::log(double{rule.beta2}));
  rule.relative_decay = keep_real(reader, "relative_decay", 0, Bounds::NotNegative,
                                  "Shrinks a parameter by this share of it, times the rate.");
  rule.absolute_decay = keep_real(reader, "absolute_decay", 0, Bounds::NotNegative,
                                  "Moves a parameter towards 0 by this much, times the rate.");
}

float read_limit(Reader& reader, const char* key, const char* about) {
  const float limit = keep_real(reader, key, 0, Bounds::NotNegative, about);
  return limit == 0 ? math::largest_float : limit;
}

void read_adam(Reader& reader, OptimizerNode& node) {
  RuleSettings &matrices = node.for_matrices, &tables = node.for_tables;
  read_moments(reader, matrices, Bounds::NotNegative);
  matrices.l2_reg = keep_real(reader, "l2_reg", 1e-8f, Bounds::NotNegative,
                              "Adds this much of a matrix parameter to its gradient.");
  node.schedule.decay = matrices.beta2;
  node.schedule.is_adabound =
      keep_boolean(reader, "adabound", false, "Bounds the rate ever more tightly around 0.1.");
  matrices.max_param = read_limit(reader, "clipping_magnitude",
                                  "The largest size of a parameter, or 0 for no limit.");
  matrices.max_gradient = read_limit(reader, "gradient_clipping_magnitude",
                                     "The largest size of a gradient, or 0 for no limit.");
  tables = matrices;
  tables.rate_factor = keep_real(reader, "non_matrix_learning_rate_factor", 1, Bounds::NotNegative,
                                 "Multiplies the learning rate of the tables.");
  tables.l2_reg = keep_real(reader, "non_matrix_l2_reg", 0, Bounds::NotNegative,
                            "Adds this much of a table parameter to its gradient.");
  tables.skips_zero_gradient =
      keep_boolean(reader, "skip_zero_grad_non_matrix_params", true,
                   "Leaves a table parameter and its state alone where its gradient is 0.");
  matrices.is_frozen =
      !keep_boolean(reader, "optimize_matrix_params", true, "Whether the network is trained.");
  tables.is_frozen =
      !keep_boolean(reader, "optimize_non_matrix_params", true, "Whether the tables are trained.");
}

}  // namespace

void read_rule(Reader& reader, OptimizerNode& node) {
  node.for_matrices.rate_factor = 1;
  node.schedule.learning_rate =
      keep_real(reader, "learning_rate", 1e-3f, Bounds::NotNegative, "The size of a step.");
  if (node.schedule.kind == math::OptimizerKind::Adam) return read_adam(reader, node);
  if (node.schedule.kind == math::OptimizerKind::Novograd) {
    read_moments(reader, node.for_matrices, Bounds::Positive);
  } else {
    node.for_matrices.l2_reg = keep_real(reader, "l2_reg", 1e-8f, Bounds::NotNegative,
                                         "Adds this much of a parameter to its gradient.");
  }
  node.for_tables = node.for_matrices;
}

}  // namespace tinyenc::config
