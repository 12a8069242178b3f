#include "api/calls.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "api/checks.h"
#include "core/evaluator.h"
#include "cpu/cpu_backend.h"
#include "cuda/cuda_backend.h"

namespace tinyenc {
namespace {

void check_like_inputs(const char* name, ConstView view, ConstView x) {
  check_view(name, view, x.n_points, x.n_features);
  if (view.dtype != x.dtype) refuse(name, name_of(x.dtype), name_of(view.dtype));
}

void check_input_dtype(DType dtype) {
  if (dtype != DType::Float32 && dtype != DType::Float64) {
    refuse("x", "float32 or float64", name_of(dtype));
  }
}

void check(const AnyModel& model, const Request& request) {
  const ConstView& x = request.x;
  check_view("x", x, std::max<std::int64_t>(x.n_points, 0), model.n_input_dims());
  check_input_dtype(x.dtype);
  const Params& params = request.params;
  check_params_count(model.n_params(), params.size);
  if (params.size > 0) {
    check_address("params", params.values, params.dtype);
    if (params.mode != GradientMode::Ignore) check_address("gradient", params.gradient, x.dtype);
    if (request.direction.params)
      check_address("direction", request.direction.params, params.dtype);
  }
  if (request.direction.x) check_like_inputs("direction", *request.direction.x, x);
  if (request.dx) check_like_inputs("dx", *request.dx, x);
  const std::int64_t width = model.n_output_dims();
  if (request.y) check_view("output", *request.y, x.n_points, width);
  if (request.operation == Operation::Backward || request.operation == Operation::DoubleBackward) {
    check_view("dy", request.dy, x.n_points, width);
  }
  if (request.direction.dy) check_view("direction", *request.direction.dy, x.n_points, width);
}

void check(const Call& call) {
  if (call.n_threads < 0) refuse("n_threads", "0 or more", std::to_string(call.n_threads));
  if (!(std::isfinite(call.loss_scale) && call.loss_scale > 0)) {
    refuse("loss_scale", "a finite number above 0", std::to_string(call.loss_scale));
  }
}

void check_tape(View tape, std::int64_t n_points, TapeLayout layout) {
  check_view("tape", tape, n_points, layout.width);
  if (n_points == 0 || layout.width == 0) return;
  if (tape.dtype != layout.dtype) refuse("tape", name_of(layout.dtype), name_of(tape.dtype));
  if (tape.feature_stride != 1 || (n_points > 1 && tape.point_stride != layout.width) ||
      reinterpret_cast<std::uintptr_t>(tape.data) % 16 != 0) {
    refuse("tape", "dense rows that start at a multiple of 16 bytes", "another layout");
  }
}

template <class Use>
auto with_backend(bool is_on_cpu, const Call& call, Use use) {
  if (is_on_cpu) {
    cpu::CpuBackend backend(call.n_threads);
    return use(backend);
  }
  cuda::StreamLauncher launcher(call.device, call.stream);
  cuda::CudaBackend backend(launcher, call.deterministic);
  return use(backend);
}

/// Only a network's sizes depend on the GPU, so an encoding's can be asked for with no driver.
template <class Use>
auto with_backend_for_sizes(const AnyModel& model, const Call& call, Use use) {
  return with_backend(call.device == cpu_device || NetworkDescription::of(model).layers.empty(),
                      call, use);
}

Call completed(const AnyModel& model, Call call) {
  if (!call.max_level) call.max_level = model.max_level();
  call.tape.point_stride = call.tape.n_features;  // A tape of one point may claim any stride.
  return call;
}

Params without_gradient(const Params& params) { return {params.values, params.dtype, params.size}; }

}  // namespace

Request forward_request(ConstView x, const Params& params, View y) {
  return {Operation::Forward, x, without_gradient(params), {}, {}, y};
}

std::size_t plan_workspace(const AnyModel& model, const Request& request, const Call& call) {
  check(model, request);
  check(call);
  return with_backend_for_sizes(model, call, [&](Backend& backend) {
    if (call.tape.data) {
      check_tape(call.tape, request.x.n_points, tape_layout(model, request.x.dtype, call, backend));
    }
    return workspace_size(model, request, completed(model, call), backend);
  });
}

void run_planned(const AnyModel& model, const Request& request, const Call& call) {
  with_backend(call.device == cpu_device, call, [&](Backend& backend) {
    evaluate(model, request, completed(model, call), backend);
  });
}

void run(const AnyModel& model, const Request& request, Call call, const Allocate& allocate) {
  const std::size_t needed = plan_workspace(model, request, call);
  if (allocate) call.workspace = {static_cast<std::byte*>(allocate(needed)), needed};
  if (call.workspace.size() < needed) {
    refuse("workspace", std::to_string(needed) + " bytes", std::to_string(call.workspace.size()));
  }
  run_planned(model, request, call);
}

std::size_t AnyModel::workspace_size(Operation operation, std::int64_t n_points, DType input_dtype,
                                     GradientMode mode, const Call& call) const {
  if (n_points < 0) refuse("n_points", "0 or more", std::to_string(n_points));
  void* const never_read = reinterpret_cast<void*>(Scratch::alignment);
  const View x{never_read, input_dtype, n_points, n_input_dims()};
  const View y{never_read, input_dtype, n_points, n_output_dims()};
  const bool has_dy = operation == Operation::Backward || operation == Operation::DoubleBackward;
  Request request{operation, x, {never_read, input_dtype, n_params(), never_read}};
  if (operation != Operation::Backward) request.y = y;
  if (has_dy) request.dy = y;
  if (has_dy) request.params.mode = mode;
  if (request.is_directed()) request.direction = {x, nullptr, y};

  // What a request leaves out decides which kernels it takes, and any of them may need the most.
  return with_backend_for_sizes(*this, call, [&](Backend& backend) {
    std::size_t largest = 0;
    for (const bool moves_params : {false, request.is_directed()}) {
      for (const bool wants_dx : {false, has_dy}) {
        request.direction.params = moves_params ? never_read : nullptr;
        request.dx = wants_dx ? std::optional(x) : std::nullopt;
        largest = std::max(largest, tinyenc::workspace_size(*this, request, call, backend));
      }
    }
    if (operation == Operation::Forward && !call.tape.data) {
      // To fill a tape, a GPU may stream a network that it would otherwise fuse.
      const TapeLayout layout = tinyenc::tape_layout(*this, input_dtype, call, backend);
      Call taped = call;
      taped.tape = {never_read, layout.dtype, n_points, layout.width};
      largest = std::max(largest, tinyenc::workspace_size(*this, request, taped, backend));
    }
    return largest;
  });
}

TapeLayout Model::tape_layout(DType input_dtype, const Call& call) const {
  check_input_dtype(input_dtype);
  return with_backend_for_sizes(*this, call, [&](Backend& backend) {
    return tinyenc::tape_layout(*this, input_dtype, call, backend);
  });
}

void AnyModel::forward(ConstView x, const Params& params, View y, const Call& call) const {
  run(*this, forward_request(x, params, y), call);
}

void AnyModel::jvp(ConstView x, const Params& params, const Direction& direction, View tangent,
                   const Call& call) const {
  const Direction along{direction.x, direction.params};
  run(*this, {Operation::Jvp, x, without_gradient(params), along, {}, tangent}, call);
}

void AnyModel::backward(ConstView x, const Params& params, ConstView dy, std::optional<View> dx,
                        const Call& call) const {
  run(*this, {Operation::Backward, x, params, {}, dy, {}, dx}, call);
}

void AnyModel::double_backward(ConstView x, const Params& params, ConstView dy,
                               const Direction& direction, std::optional<View> dx,
                               std::optional<View> ddy, const Call& call) const {
  run(*this, {Operation::DoubleBackward, x, params, direction, dy, ddy, dx}, call);
}

}  // namespace tinyenc
