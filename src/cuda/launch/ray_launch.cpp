#include "cuda/launch/ray_launch.h"

#include <string_view>

#include "core/integers.h"

namespace tinyenc::cuda {
namespace {

constexpr int block_size = 128;

/// A team's size decides the order of its sums, so it never depends on the batch.
int team_size_of(std::string_view entry) {
  if (entry == "find_splits" || entry == "place_samples") return 1;
  // A ray has several times more candidates than visible samples.
  return entry == "summarize" || entry == "march" || entry == "select_visible" ? 32 : 16;
}

}  // namespace

Kernel ray_kernel(const char* entry, DType dtype) {
  return {"rays.cuh", entry, block_size, {{"type", dtype}, {"team_size", team_size_of(entry)}}};
}

void run_ray_pass(Launcher& launcher, const char* entry, DType dtype, std::int64_t n_teams,
                  const void* pass) {
  if (n_teams == 0) return;
  const auto n_blocks = divide_up(n_teams * team_size_of(entry), block_size);
  launcher.launch(ray_kernel(entry, dtype), {{unsigned(n_blocks), 1, 1}}, pass);
}

}  // namespace tinyenc::cuda
