#include "api/initial_values.h"

#include <algorithm>

#include "core/integers.h"
#include "cpu/thread_pool.h"
#include "tinyenc/math/pcg32.h"

namespace tinyenc {

// The order is that of tiny-cuda-nn's GPU threads, which draw four numbers each.
void initialise_table(std::span<float> table, InitialRange range, std::uint64_t seed,
                      std::uint64_t first_draw) {
  constexpr std::int64_t draws_per_thread = 4, block = 128, chunk = 1 << 16;
  const float centre = float((double{range.low} + range.high) / 2);
  const float radius = float((double{range.high} - range.low) / 2);
  const auto size = static_cast<std::int64_t>(table.size());
  const std::int64_t stride = divide_up(divide_up(size, draws_per_thread), block) * block;
  cpu::parallel_for(divide_up(stride, chunk), 0, [&](std::int64_t task) {
    math::Pcg32 random(seed);
    random.skip(first_draw + task * chunk * draws_per_thread);
    for (std::int64_t i = task * chunk; i < std::min(stride, (task + 1) * chunk); ++i) {
      for (std::int64_t j = i; j < draws_per_thread * stride; j += stride) {
        const float value = (2 * random.next_float() - 1) * radius + centre;
        if (j < size) table[j] = std::clamp(value, range.low, range.high);
      }
    }
  });
}

}  // namespace tinyenc
