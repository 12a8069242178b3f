// The kernels that join tables of one shape, such as planes.
#include <algorithm>

#include "cuda/launch/table_launch.h"

namespace tinyenc::cuda {
namespace {

constexpr int block_size = 128;
/// A block takes as many levels as give this many outputs, which then fill a sector.
constexpr int outputs_per_block = 16;

struct JoinedPacket {
  JoinedArguments joined;
  std::uint32_t levels[(max_argument_bytes - sizeof(JoinedArguments)) / sizeof(std::uint32_t)];
};

struct JoinedLaunch {
  const Reduction& reduction;
  const Operands& operands;
  ConstView y;
  void* gradient = nullptr;
  View dx = {};

  const TableLeaf& first_table() const { return reduction.parts.front().tables.front(); }

  bool rows_are_aligned(int values_per_lane) const {
    const auto is_aligned = [&](const void* all, DType dtype) {
      return std::ranges::all_of(reduction.parts, [&](const Plan& part) {
        const void* table = offset_by(all, part.tables.front().levels.front().offset, dtype);
        const std::size_t bytes = std::min<std::size_t>(16, values_per_lane * size_of(dtype));
        return reinterpret_cast<std::uintptr_t>(table) % bytes == 0;
      });
    };
    return is_aligned(operands.params, operands.params_dtype) &&
           is_aligned(operands.params_direction, operands.params_dtype) &&
           is_aligned(gradient, operands.x.dtype);
  }

  /// Blocks start in order, so all points are done with one level of the tables before the next.
  void run(Launcher& launcher, const char* entry, int n_active, int most_values_per_lane) const {
    const TableLeaf& shape = first_table();
    const int values_per_lane = std::min(shape.n_features, most_values_per_lane);
    const int lanes = shape.n_features / values_per_lane;
    const int group_size = std::max(1, outputs_per_block / shape.n_features);
    JoinedPacket packet;
    const std::size_t words_per_level = reduction.parts.size() * (2 + shape.words_per_level());
    const int levels_per_launch =
        std::min(shape.n_levels(), int(std::size(packet.levels) / words_per_level));

    Kernel kernel{"joined_tables.cuh",
                  entry,
                  block_size,
                  {{"input_type", operands.x.dtype},
                   {"output_type", y.dtype},
                   {"table_type", operands.params_dtype},
                   {"is_product", reduction.is_product},
                   {"n_tables", reduction.parts.size()},
                   {"n_features", shape.n_features},
                   {"lanes", lanes},
                   {"group_size", group_size},
                   {"levels_per_launch", levels_per_launch},
                   {"directed", operands.x_direction.data || operands.params_direction},
                   {"has_x_direction", operands.x_direction.data != nullptr},
                   {"has_table_direction", operands.params_direction != nullptr},
                   {"wants_gradient", gradient != nullptr},
                   {"wants_input_gradient", dx.data != nullptr},
                   {"y_vector_width", vector_width(y)},
                   {"rows_are_aligned", rows_are_aligned(values_per_lane)}}};
    for (const Plan& part : reduction.parts) kernel.add_leaf(part.tables.front());

    for (int first = 0; first < n_active; first += levels_per_launch) {
      const int count = std::min(levels_per_launch, n_active - first);
      packet.joined = {matrix_of(operands.x),
                       matrix_of(operands.x_direction),
                       matrix_of(y),
                       matrix_of(dx),
                       operands.params,
                       operands.params_direction,
                       gradient,
                       y.n_points,
                       first,
                       count};
      std::uint32_t* word = packet.levels;
      for (int level = first; level < first + count; ++level) {
        for (const Plan& part : reduction.parts)
          word = pack_level(part.tables.front(), level, word);
      }
      const auto n_tiles = static_cast<unsigned>(divide_up(y.n_points * lanes, block_size));
      launcher.launch(kernel, {{n_tiles, static_cast<unsigned>(divide_up(count, group_size)), 1}},
                      &packet);
    }
  }
};

}  // namespace

void CudaBackend::gather_joined(const Reduction& reduction, int n_active, const Operands& operands,
                                View y) {
  const int values_in_one_read = static_cast<int>(16 / size_of(operands.params_dtype));
  JoinedLaunch{reduction, operands, y}.run(launcher_, "gather_joined", n_active,
                                           values_in_one_read);
}

void CudaBackend::product_gradients(const Reduction& product, int n_active,
                                    const Operands& operands, ConstView dy, void* gradient,
                                    View dx) {
  // Without vector atomics, only lanes side by side can add to a sector in one request.
  const bool has_vector_atomics =
      launcher_.limits().architecture >= 90 && operands.x.dtype == DType::Float32;
  JoinedLaunch{product, operands, dy, gradient, dx}.run(launcher_, "product_gradients", n_active,
                                                        has_vector_atomics ? 4 : 2);
}

}  // namespace tinyenc::cuda
