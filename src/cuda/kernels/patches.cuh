// Fills rows of a patch matrix. A warp owns `width` channels of one row, so it needs no atomics and
// gives the same bits on every run. Its lanes sample the filter for an edge each, and then add the
// edges one by one, with a lane for each channel. Lanes to spare share out the corners.
#pragma once

#include "cuda/kernels/common.cuh"

namespace tinyenc::cuda {

template <class C>
TINYENC_FN void fill_patches(const math::Patches& patches) {
  using math::Filter;
  using Real = TypeOf<C::type>;
  constexpr Filter filter{{C::size_x, C::size_y, C::size_z},
                          Filter::Mapping(C::mapping),
                          Filter::Interpolation(C::interpolation),
                          C::align_corners != 0};
  constexpr int n_warps = C::block_size / warp_size, n_groups = warp_size / C::width;
  constexpr int corners_per_lane = Filter::n_corners / n_groups;
  constexpr int n_loads_ahead = 8;

  struct alignas(16) Weights {
    Real at[Filter::n_corners];
  };
  __shared__ Weights all_weights[n_warps][warp_size];
  __shared__ Real tiles[n_warps][C::sums_in_shared ? filter.n_cells() * C::width : 1];

  const int warp = threadIdx.x / warp_size, lane = lane_index();
  const i64 local_row = i64(blockIdx.x) * n_warps + warp;
  if (local_row >= patches.n_rows) return;
  const i64 row = patches.first_row + local_row;
  const int group = lane / C::width, channel = blockIdx.y * C::width + lane % C::width;
  const bool has_channel = channel < patches.n_channels;

  // Both point at this lane's channel of the first cell. A large filter sums in its place.
  Real* const patch = static_cast<Real*>(patches.values) +
                      local_row * filter.n_cells() * patches.n_channels + channel;
  Real* const sums = C::sums_in_shared ? tiles[warp] + lane % C::width : patch;
  const int cell_stride = C::sums_in_shared ? C::width : patches.n_channels;
  if (has_channel) {
    for (int cell = group; cell < filter.n_cells(); cell += n_groups) sums[cell * cell_stride] = 0;
  }

  const i64 begin = patches.first_edge(row), end = patches.first_edge(row + 1);
  Real row_sum = 0;
  if (patches.needs_row_sum()) {
    // In the order of the CPU, so that both find the same sums to be exactly zero.
    for (i64 e = begin; e < end; ++e) row_sum += patches.edge_importance.at_or(Real(1), e);
  }
  // Spare lanes and spare edges read the first channel and the first point, and drop them.
  const Real* const column = &patches.features.at<Real>(0, has_channel ? channel : 0);
  Real offset[3];
  TINYENC_UNROLL
  for (int axis = 0; axis < 3; ++axis) offset[axis] = patches.offset.at_or(Real(0), axis);

  for (i64 first = begin; first < end; first += warp_size) {
    const int count = end - first < warp_size ? int(end - first) : warp_size;
    i64 own_start = 0;
    int own_cell = 0;
    if (lane < count) {
      const auto edge = patches.edge(row, first + lane, row_sum);
      const auto sample =
          filter.sample(edge.displacement, edge.extent, offset, edge.importance / edge.normalizer);
      own_start = edge.source * patches.features.row_stride;
      own_cell = int(sample.first_cell);
      TINYENC_UNROLL
      for (int corner = 0; corner < Filter::n_corners; ++corner) {
        all_weights[warp][lane].at[corner] = sample.weights[corner];
      }
    }
    __syncwarp();

    for (int first_loaded = 0; first_loaded < count; first_loaded += n_loads_ahead) {
      Real features[n_loads_ahead];
      TINYENC_UNROLL
      for (int i = 0; i < n_loads_ahead; ++i) {
        features[i] = __ldg(column + __shfl_sync(whole_warp, own_start, first_loaded + i));
      }
      TINYENC_UNROLL
      for (int i = 0; i < n_loads_ahead; ++i) {
        if (first_loaded + i >= count) break;
        const int first_cell = __shfl_sync(whole_warp, own_cell, first_loaded + i);
        const Real* const weights = all_weights[warp][first_loaded + i].at;
        // All the reads come first, since the compiler would not move one above a write.
        Real updated[corners_per_lane];
        TINYENC_UNROLL
        for (int step = 0; step < 2 * corners_per_lane; ++step) {
          const int k = step % corners_per_lane, corner = group * corners_per_lane + k;
          if (!has_channel || !filter.has_corner(corner)) continue;
          Real& sum = sums[(first_cell + filter.cells_to(corner)) * cell_stride];
          if (step < corners_per_lane) {
            updated[k] = math::fma(weights[corner], features[i], sum);
          } else {
            sum = updated[k];
          }
        }
        if (n_groups > 1) __syncwarp();  // The next edge may give these cells to another group.
      }
    }
    __syncwarp();  // The next edges overwrite the weights.
  }

  if (C::sums_in_shared && has_channel) {
    for (int cell = group; cell < filter.n_cells(); cell += n_groups) {
      patch[cell * patches.n_channels] = sums[cell * cell_stride];
    }
  }
}

}  // namespace tinyenc::cuda
