#include "cpu/cpu_training.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/integers.h"
#include "cpu/paths.h"
#include "cpu/thread_pool.h"

namespace tinyenc::cpu {
namespace {

/// Less work than this does not pay for waking a thread.
constexpr std::int64_t values_per_task = 1 << 14;

/// Sums term(0) to term(size - 1) in runs, and returns the number of runs.
template <class Term>
int sum_in_runs(std::int64_t size, int n_threads, float* partial_sums, Term term) {
  const std::int64_t run = std::max(values_per_task, divide_up(size, max_partial_sums));
  const std::int64_t n_runs = divide_up(size, run);
  parallel_for(n_runs, n_threads, [&](std::int64_t task) {
    double sum = 0;
    for (std::int64_t i = task * run; i < std::min(size, (task + 1) * run); ++i) sum += term(i);
    partial_sums[task] = static_cast<float>(sum);
  });
  return static_cast<int>(n_runs);
}

float total_of(const float* values, int count) {
  return static_cast<float>(std::accumulate(values, values + count, 0.0));
}

/// Adding 1 to the exponent carries into the sign bit unless a value is finite. Compilers turn this
/// loop into vector code, as they may not a sum of floats.
bool are_finite(const float* values, std::int64_t size) {
  std::uint32_t carries = 0;
  for (std::int64_t i = 0; i < size; ++i) {
    carries |= (std::bit_cast<std::uint32_t>(values[i]) & 0x7f800000) + 0x00800000;
  }
  return carries >> 31 == 0;
}

float& at(ConstView view, std::int64_t point, std::int64_t column) {
  return static_cast<float*>(
      const_cast<void*>(view.data))[point * view.point_stride + column * view.feature_stride];
}

}  // namespace

double loss_of_point(const LossOperands& operands, std::int64_t point) {
  const int n_outputs = static_cast<int>(operands.target.n_features);
  const auto output = [&](int k) { return at(operands.prediction, point, k); };
  const bool needs_luminance = operands.kind == math::LossKind::RelativeL2Luminance;
  const float luminance = needs_luminance ? math::luminance(n_outputs, output) : 0;
  double sum = 0;
  for (int k = 0; k < n_outputs; ++k) {
    const float density = operands.pdf.data ? at(operands.pdf, point, k) : 1;
    const auto [value, slope] = math::loss_term(operands.kind, output(k),
                                                at(operands.target, point, k), density, luminance);
    at(operands.gradient, point, k) = slope * (operands.weight / density);
    sum += value * (operands.weight / density);
  }
  return sum;
}

int CpuTraining::loss(const LossOperands& operands, float* partial_sums) {
  return sum_in_runs(operands.target.n_points, n_threads_, partial_sums,
                     [&](std::int64_t point) { return loss_of_point(operands, point); });
}

void CpuTraining::sum(const float* partial_sums, int count, float* total) {
  *total = total_of(partial_sums, count);
}

void CpuTraining::start_step(const math::StepStart& start, float*) {
  math::start_step(start, total_of(start.loss_terms, start.n_loss_terms),
                   are_finite(start.checked, start.n_checked));
  if (start.terms_to_clear) std::fill_n(start.terms_to_clear, start.n_loss_terms, 0.f);
}

void CpuTraining::update(const math::Segment& segment, float* scratch) {
  // Once a step has started, an interruption would leave some parameters a step behind.
  const WatchScope whole_step(nullptr);
  if (segment.rule == math::OptimizerKind::Novograd) {
    const int count = sum_in_runs(segment.size, n_threads_, scratch, [&](std::int64_t i) {
      const double g = math::gradient_at_rule(segment, i);
      return g * g;
    });
    math::update_novograd_moment(segment, total_of(scratch, count));
  }
  OptimizerLoop* const loop = path_for(DType::Float32).update_params;
  parallel_for(divide_up(segment.size, values_per_task), n_threads_, [&](std::int64_t task) {
    const std::int64_t begin = task * values_per_task;
    const auto end = std::min<std::int64_t>(segment.size, begin + values_per_task);
    const auto first_of_tables = std::clamp<std::int64_t>(segment.n_matrix_params, begin, end);
    loop(segment, segment.for_matrices, {begin, first_of_tables});
    loop(segment, segment.for_tables, {first_of_tables, end});
  });
}

}  // namespace tinyenc::cpu
