#include <algorithm>
#include <numeric>

#include "core/integers.h"
#include "cuda/cuda_backend.h"

namespace tinyenc::cuda {
namespace {

constexpr int block_size = 128;
/// Every leaf of a launch is inlined into its kernel, so this bounds the time to compile it.
constexpr std::size_t max_leaves_per_launch = 6;

void launch_leaves(Launcher& launcher, const char* entry, std::span<const FixedLeaf> leaves,
                   const Operands& operands, ConstView y, ConstView dx) {
  for (std::size_t begin = 0; begin < leaves.size(); begin += max_leaves_per_launch) {
    Kernel kernel{"fixed.cuh", entry, block_size, {}};
    std::int64_t width = 0;
    for (std::size_t i = begin; i < std::min(leaves.size(), begin + max_leaves_per_launch); ++i) {
      const FixedLeaf& leaf = leaves[i];
      kernel.add_leaf(leaf, width);
      width += leaf.width();
    }
    const ConstView own_y = columns(y, leaves[begin].first_output - leaves[0].first_output, width);
    kernel.constants = {{"input_type", operands.x.dtype},
                        {"output_type", y.dtype},
                        {"directed", operands.x_direction.data != nullptr},
                        {"width", width},
                        {"vector_width", std::gcd(vector_width(own_y), width)},
                        {"rows_are_contiguous", y.feature_stride == 1}};
    const FixedArguments arguments{matrix_of(operands.x), matrix_of(operands.x_direction),
                                   matrix_of(own_y), matrix_of(dx), y.n_points};
    launcher.launch(kernel, {{static_cast<unsigned>(divide_up(y.n_points, block_size)), 1, 1}},
                    &arguments);
  }
}

}  // namespace

void CudaBackend::evaluate(std::span<const FixedLeaf> leaves, const Operands& operands, View y) {
  launch_leaves(launcher_, "evaluate", leaves, operands, y, {});
}

void CudaBackend::input_gradient(std::span<const FixedLeaf> leaves, const Operands& operands,
                                 ConstView dy, View dx) {
  launch_leaves(launcher_, "pull_back", leaves, operands, dy, dx);
}

void CudaBackend::reduce(const Parts& parts, View y) {
  const Kernel kernel{"reduce.cuh",
                      "reduce",
                      256,
                      {{"input_type", parts.dtype},
                       {"output_type", y.dtype},
                       {"factor_type", parts.factor.dtype},
                       {"directed", parts.tangents != nullptr}}};
  const ReduceArguments arguments{parts.values,  parts.tangents, matrix_of(parts.factor),
                                  matrix_of(y),  y.n_points,     y.n_features,
                                  parts.n_parts, parts.skipped,  parts.is_product};
  const auto n_blocks =
      std::min<std::int64_t>(divide_up(y.n_points * y.n_features, kernel.block_size), 1 << 20);
  launcher_.launch(kernel, {{static_cast<unsigned>(n_blocks), 1, 1}}, &arguments);
}

}  // namespace tinyenc::cuda
