// Every function of an exported header, as kernels. calls_on_cpu.cpp runs the same calls on a CPU.
#include "model.cuh"

#ifdef __CUDACC__
#define CALLED __device__ __forceinline__
#else
#define CALLED inline
#endif

constexpr int D = model::n_input_dims, W = model::n_output_dims;

struct Arrays {
  const PARAM* params;
  const float *x, *dy;
  float *y, *dx, *dparams;
  long long n_points;
};

/// Gives dy times 1 + y / 4, so that the gradient tells whether the loss saw the right value.
struct Loss {
  const float* weights;
  bool has_point;

  CALLED void operator()(const float* y, float* dy) const {
    for (int k = 0; k < W; ++k) dy[k] += has_point ? weights[k] * (1 + y[k] / 4) : 0;
  }
};

/// A lane past the end repeats the last point, as the warp-wide form asks.
template <class Form>
CALLED void call(const Arrays& a, long long index) {
  const bool has_point = index < a.n_points;
  const long long i = has_point ? index : a.n_points - 1;
  float y[W + 1];
  Form::forward(a.params, a.x + i * D, y);
  for (int k = 0; has_point && k < W; ++k) a.y[i * W + k] = y[k];
  Form::forward_backward(a.params, a.x + i * D, Loss{a.dy + i * W, has_point},
                         has_point ? a.dx + i * D : nullptr, a.dparams);
}

#define FORM(Name, space)                                         \
  struct Name {                                                   \
    template <class... Arguments>                                 \
    static CALLED void forward(Arguments... arguments) {          \
      space::forward(arguments...);                               \
    }                                                             \
    template <class... Arguments>                                 \
    static CALLED void forward_backward(Arguments... arguments) { \
      space::forward_backward(arguments...);                      \
    }                                                             \
  };

FORM(PerThread, model)

#ifdef __CUDACC__
FORM(WarpWide, model::warp)

CALLED long long own_index() {
  return (blockIdx.x * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

/// Some lanes leave at once, and the others make their calls in seven different turns.
extern "C" __global__ void per_thread(Arrays arrays) {
  const long long i = own_index();
  if (i >= arrays.n_points) return;
#pragma unroll 1
  for (int turn = 0; turn < 7; ++turn) {
    if ((i * i + i / 3) % 7 == turn) call<PerThread>(arrays, i);
    __nanosleep(20);
  }
}

extern "C" __global__ void warp_wide(Arrays arrays) { call<WarpWide>(arrays, own_index()); }
#endif
