#include "cpu/ray_passes.h"

#include <algorithm>

#include "core/integers.h"
#include "cpu/interruption.h"
#include "cpu/thread_pool.h"
#include "tinyenc/math/rays/distortion.h"
#include "tinyenc/math/rays/marching.h"

namespace tinyenc::cpu {

template <class Pass>
void run_ray_pass(const Pass& pass, int n_threads) {
  // Rays differ much in their work, so there are many tasks for each thread.
  const std::int64_t n_teams = pass.n_teams();
  const std::int64_t per_task = std::clamp<std::int64_t>(n_teams / 256, 16, 4096);
  parallel_for_beside_openmp(divide_up(n_teams, per_task), n_threads, [&](std::int64_t task) {
    const std::int64_t end = std::min((task + 1) * per_task, n_teams);
    for (std::int64_t i = task * per_task; i < end; ++i) pass.run(math::rays::Solo{}, i);
    interruption_point(per_task << 10);
  });
}

#define TINYENC_RAY_PASS(Pass)                                     \
  template void run_ray_pass(const math::rays::Pass<float>&, int); \
  template void run_ray_pass(const math::rays::Pass<double>&, int);
TINYENC_RAY_PASS(FindSplits)
TINYENC_RAY_PASS(PlaceSamples)
TINYENC_RAY_PASS(Summarize)
TINYENC_RAY_PASS(March)
TINYENC_RAY_PASS(SelectVisible)
TINYENC_RAY_PASS(Composite)
TINYENC_RAY_PASS(CompositeGradient)
TINYENC_RAY_PASS(Accumulate)
TINYENC_RAY_PASS(AccumulateGradient)
TINYENC_RAY_PASS(Distortion)
TINYENC_RAY_PASS(DistortionGradient)

}  // namespace tinyenc::cpu
