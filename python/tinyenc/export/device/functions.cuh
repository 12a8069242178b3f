// `params` points to the `n_params` parameters as float or __half, and `dparams` to as many floats
// in global memory. Both are aligned to 16 bytes. `x` and `dx` have `n_input_dims` values, and `y`
// and `dy` have `n_output_dims`.
//
// These three work in float32, and any thread may call them at any time.

/// Writes the model's value at `x` to `y`.
template <class Param>
TINYENC_FN void forward(const Param* params, const float* x, float* y) {
  detail::PerThread::forward(params, x, y);
}

/// The gradients of sum(dy * y). It writes `dx`, and adds to `dparams` atomically. Pass `nullptr`
/// for one that is not needed.
template <class Param>
TINYENC_FN void backward(const Param* params, const float* x, const float* dy, float* dx,
                         float* dparams = nullptr) {
  detail::PerThread::backward(params, x, dy, dx, dparams);
}

/// The same for a `dy` that depends on the value, in one pass. It calls
/// loss(const float* y, float* dy) once, with `dy` set to zeros.
template <class Param, class Loss>
TINYENC_FN void forward_backward(const Param* params, const float* x, Loss loss, float* dx,
                                 float* dparams = nullptr) {
  detail::PerThread::forward_backward(params, x, loss, dx, dparams);
}

#ifdef __CUDACC__
/// The same three with the network in float16, on the tensor cores of sm_75 or later. All 32 lanes
/// of a warp must make the call together, each with its own point and all with the same `params`
/// and `dparams`, or the kernel stops. A lane with no point passes any finite `x`, and zeros for
/// `dy`.
namespace warp {

template <class Param, class Warp = detail::TensorCores>
TINYENC_FN void forward(const Param* params, const float* x, float* y) {
  Warp::check_whole_warp(params, nullptr);
  detail::WarpWideOn<Warp>::forward(params, x, y);
}

template <class Param, class Warp = detail::TensorCores>
TINYENC_FN void backward(const Param* params, const float* x, const float* dy, float* dx,
                         float* dparams = nullptr) {
  Warp::check_whole_warp(params, dparams);
  detail::WarpWideOn<Warp>::backward(params, x, dy, dx, dparams);
}

template <class Param, class Loss, class Warp = detail::TensorCores>
TINYENC_FN void forward_backward(const Param* params, const float* x, Loss loss, float* dx,
                                 float* dparams = nullptr) {
  Warp::check_whole_warp(params, dparams);
  detail::WarpWideOn<Warp>::forward_backward(params, x, loss, dx, dparams);
}

}  // namespace warp
#endif
