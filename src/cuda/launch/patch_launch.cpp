#include "cuda/launch/patch_launch.h"

#include <algorithm>
#include <bit>

#include "core/integers.h"

namespace tinyenc::cuda {
namespace {

constexpr int warp_size = 32;
/// With the weights of four warps, this stays within the 48 KiB that a kernel may declare.
constexpr std::size_t max_tile_bytes_per_block = 40 << 10;

/// The channels of one warp: at least so many that its groups of lanes have a corner each.
int width_for(int n_channels) {
  return std::clamp<int>(std::bit_ceil(unsigned(n_channels)), warp_size / math::Filter::n_corners,
                         warp_size);
}

}  // namespace

Kernel patch_kernel(const math::Filter& filter, DType dtype, int n_channels) {
  const int width = width_for(n_channels);
  const int n_tiles = max_tile_bytes_per_block / (size_of(dtype) * width * filter.n_cells());
  const int n_warps = n_tiles == 0 ? 4 : std::min(n_tiles, 4);
  return {"patches.cuh",
          "fill_patches",
          n_warps * warp_size,
          {{"type", dtype},
           {"size_x", filter.size[0]},
           {"size_y", filter.size[1]},
           {"size_z", filter.size[2]},
           {"mapping", filter.mapping},
           {"interpolation", filter.interpolation},
           {"align_corners", filter.align_corners},
           {"width", width},
           {"sums_in_shared", n_tiles > 0}}};
}

void fill_patches(Launcher& launcher, const math::Filter& filter, const math::Patches& patches,
                  DType dtype) {
  const Kernel kernel = patch_kernel(filter, dtype, patches.n_channels);
  const auto along_rows = divide_up(patches.n_rows, kernel.block_size / warp_size);
  const auto along_channels = divide_up(patches.n_channels, width_for(patches.n_channels));
  launcher.launch(kernel, {{unsigned(along_rows), unsigned(along_channels), 1}}, &patches);
}

}  // namespace tinyenc::cuda
