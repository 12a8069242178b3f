// Sphere-traces a distance field and shades it, all in one kernel. sphere_trace.py exports the
// header and builds this file.
#include <cuda_fp16.h>

#include "sdf.cuh"

static_assert(sdf::n_input_dims == 3 && sdf::n_output_dims == 1);

struct Ray {
  float origin[3], direction[3], length;
};

struct Frame {
  const __half* params;
  const Ray* rays;
  float3* colours;
  int width, height, max_steps;
  float hit_distance;
};

// Without the bound, the one gradient at the end would take registers from the whole march.
template <bool is_warp_wide>
__global__ __launch_bounds__(64, 8) void trace(Frame frame) {
  const int column = blockIdx.x * blockDim.x + threadIdx.x;
  const int row = blockIdx.y * blockDim.y + threadIdx.y;
  // A lane outside the picture stays, since the warp-wide functions need all 32.
  const bool has_pixel = column < frame.width && row < frame.height;
  const Ray ray = has_pixel ? frame.rays[row * frame.width + column] : Ray{};
  const auto is_needed = [](bool by_this_lane) {
    return is_warp_wide ? __any_sync(~0u, by_this_lane) : by_this_lane;
  };

  float depth = 0, x[3] = {ray.origin[0], ray.origin[1], ray.origin[2]};
  bool is_marching = ray.length > 0, has_hit = false;
  for (int step = 0; step < frame.max_steps && is_needed(is_marching); ++step) {
    float distance;
    if constexpr (is_warp_wide) {
      sdf::warp::forward(frame.params, x, &distance);
    } else {
      sdf::forward(frame.params, x, &distance);
    }
    if (is_marching) {
      depth += distance;
      for (int k = 0; k < 3; ++k) x[k] = ray.origin[k] + depth * ray.direction[k];
      has_hit = distance < frame.hit_distance;
      is_marching = !has_hit && depth < ray.length;
    }
  }

  // The gradient of a distance is the normal.
  float n[3] = {};
  if (is_needed(has_hit)) {
    const float one = 1;
    if constexpr (is_warp_wide) {
      sdf::warp::backward(frame.params, x, &one, n);
    } else {
      sdf::backward(frame.params, x, &one, n);
    }
  }
  float3 colour = {1, 1, 1};
  if (has_hit) {
    const float scale = 1 / fmaxf(norm3df(n[0], n[1], n[2]), 1e-12f);
    float light = 0.55f;
    for (int k = 0; k < 3; ++k) {
      light -= 0.45f * scale * n[k] * ray.direction[k];
      n[k] = 0.55f + 0.4f * scale * n[k];
    }
    colour = {light * n[0], light * n[1], light * n[2]};
  }
  if (has_pixel) frame.colours[row * frame.width + column] = colour;
}

/// Returns null, or what went wrong.
extern "C" const char* render(const Frame* frame, bool is_warp_wide, cudaStream_t stream) {
  // A warp takes 8 x 4 pixels, whose rays stop at about the same step and share cells of the grid.
  const dim3 block(8, 8), grid((frame->width + 7) / 8, (frame->height + 7) / 8);
  (is_warp_wide ? trace<true> : trace<false>)<<<grid, block, 0, stream>>>(*frame);
  const cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}
