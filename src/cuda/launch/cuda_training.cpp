#include "cuda/launch/cuda_training.h"

#include <algorithm>

#include "core/integers.h"
#include "cuda/cuda_backend.h"
#include "cuda/kernels/training_arguments.h"

namespace tinyenc::cuda {
namespace {

constexpr int block_size = 256;
/// The kernels that are a single block have as many threads as a block can.
constexpr int lone_block_size = 1024;
/// A single block reads this many values in the time that one more launch takes.
constexpr std::int64_t max_values_of_lone_block = 32 * lone_block_size;

LaunchShape blocks(std::int64_t count) { return {{static_cast<unsigned>(count), 1, 1}}; }

int count_partial_sums(std::int64_t size) {
  const std::int64_t n_tiles = divide_up(size, block_size * loss_terms_per_thread);
  return static_cast<int>(std::clamp<std::int64_t>(n_tiles, 1, max_partial_sums));
}

bool is_dense(ConstView view) {
  return view.point_stride == view.n_features && (view.feature_stride == 1 || view.n_features == 1);
}

}  // namespace

bool moves_in_fours(const math::Segment& segment) {
  const auto bits = [](const void* address) { return reinterpret_cast<std::uintptr_t>(address); };
  std::uint64_t all = bits(segment.params) | bits(segment.gradient) | bits(segment.first_moments) |
                      bits(segment.half_params) * 2 |
                      (segment.size | segment.n_matrix_params) * sizeof(float);
  if (segment.rule == math::OptimizerKind::Adam) {
    all |= bits(segment.second_moments) | bits(segment.param_steps);
  }
  for (const math::Wrapper& wrapper : std::span(segment.wrappers, segment.n_wrappers)) {
    all |= bits(wrapper.values) | bits(wrapper.samples) | wrapper.sample_stride * sizeof(float);
  }
  return all % 16 == 0;
}

Kernel updating_kernel(const char* header, const char* entry, const math::Segment& segment,
                       int width, const DeviceLimits& limits) {
  int wrappers = 0;
  for (int depth = 0; depth < segment.n_wrappers; ++depth) {
    wrappers |= static_cast<int>(segment.wrappers[depth].kind) << depth * bits_per_wrapper;
  }
  Kernel kernel{header,
                entry,
                block_size,
                {{"rule", segment.rule},
                 {"n_wrappers", segment.n_wrappers},
                 {"wrappers", wrappers},
                 {"width", width},
                 {"interleaves_moments", segment.interleaves_moments}}};
  // The pass waits for memory, so it gains from every block that fits with no spilled registers.
  if (segment.n_wrappers <= 1 && limits.architecture >= 80) kernel.resident_blocks = 5;
  return kernel;
}

int CudaTraining::loss(const LossOperands& operands, float* partial_sums, bool adds_to_sums) {
  const auto& [kind, prediction, target, pdf, gradient, weight] = operands;
  const LossArguments arguments{matrix_of(prediction),
                                matrix_of(target),
                                matrix_of(pdf),
                                matrix_of(gradient),
                                target.n_points * target.n_features,
                                weight,
                                partial_sums,
                                adds_to_sums};
  const bool all_are_dense = is_dense(prediction) && is_dense(target) && is_dense(gradient) &&
                             (!pdf.data || is_dense(pdf));
  // Where the outputs need no telling apart, models of every width share a kernel.
  const bool is_flat = all_are_dense && kind != math::LossKind::RelativeL2Luminance;
  const int count = count_partial_sums(arguments.size);
  launcher_.launch({"loss.cuh",
                    "evaluate_loss",
                    block_size,
                    {{"kind", kind},
                     {"n_outputs", is_flat ? 1 : target.n_features},
                     {"has_pdf", pdf.data != nullptr},
                     {"is_dense", all_are_dense}}},
                   blocks(count), &arguments);
  return count;
}

void CudaTraining::sum(const float* partial_sums, int count, float* total) {
  const SumArguments arguments{partial_sums, count, 1, total};
  launcher_.launch({"sum.cuh", "sum_values", block_size, {}}, blocks(1), &arguments);
}

void CudaTraining::start_step(const math::StepStart& start, float* scratch) {
  math::StepStart arguments = start;
  if (start.n_checked > max_values_of_lone_block) {
    // Zero times a value is NaN unless the value is finite, so these sums stand for all of them.
    const SumArguments zeros{start.checked, start.n_checked, 0, scratch};
    arguments.checked = scratch;
    arguments.n_checked = count_partial_sums(start.n_checked);
    launcher_.launch({"sum.cuh", "sum_values", block_size, {}}, blocks(arguments.n_checked),
                     &zeros);
  }
  launcher_.launch({"start_step.cuh", "begin_step", lone_block_size, {}}, blocks(1), &arguments);
}

void CudaTraining::update(const math::Segment& segment, float* scratch) {
  if (segment.rule == math::OptimizerKind::Novograd) {
    const NovogradArguments arguments{segment, scratch, count_partial_sums(segment.size)};
    launcher_.launch({"novograd.cuh", "sum_squares", block_size, {}},
                     blocks(arguments.n_partial_sums), &arguments);
    launcher_.launch({"novograd.cuh", "update_moment", block_size, {}}, blocks(1), &arguments);
  }
  update_range(segment, 0, segment.size);
}

void CudaTraining::update_range(const math::Segment& segment, std::int64_t begin,
                                std::int64_t end) {
  if (begin == end) return;
  const int width = moves_in_fours(segment) && (begin | end) % 4 == 0 ? 4 : 1;
  const UpdateArguments arguments{segment, begin, end};
  launcher_.launch(
      updating_kernel("optimizer.cuh", "update_params", segment, width, launcher_.limits()),
      blocks(divide_up(end - begin, block_size * width)), &arguments);
}

void CudaTraining::round_params(const float* params, void* half_params, std::int64_t size) {
  const RoundingArguments arguments{params, static_cast<unsigned short*>(half_params), size};
  launcher_.launch({"round_params.cuh", "round_params", block_size, {}},
                   blocks(divide_up(size, block_size)), &arguments);
}

void CudaTraining::copy_moments(const MomentsArguments& arguments) {
  launcher_.launch({"copy_moments.cuh", "copy_moments", block_size, {}},
                   blocks(divide_up(arguments.count, block_size)), &arguments);
}

}  // namespace tinyenc::cuda
