#include "tinyenc/encoding.h"

#include <algorithm>
#include <stdexcept>

#include "api/initial_values.h"
#include "config/factory.h"
#include "core/evaluator.h"
#include "cpu/cpu_backend.h"
#include "cuda/cuda_backend.h"

namespace tinyenc {
namespace {

template <class Visit>
void for_each_table(const Plan& plan, Visit visit) {
  for (const TableLeaf& leaf : plan.tables) visit(leaf);
  for (const Reduction& reduction : plan.reductions) {
    for (const Plan& part : reduction.parts) for_each_table(part, visit);
  }
}

[[noreturn]] void refuse(const char* name, const std::string& expected, const std::string& found) {
  throw std::invalid_argument(std::string(name) + ": expected " + expected + ", got " + found);
}

void check_address(const char* name, const void* data, DType dtype) {
  if (!data) refuse(name, "an array", "a null pointer");
  if (reinterpret_cast<std::uintptr_t>(data) % size_of(dtype) != 0) {
    refuse(name, "an address that is a multiple of " + std::to_string(size_of(dtype)),
           "an unaligned one");
  }
}

void check_view(const char* name, ConstView view, std::int64_t n_points, std::int64_t n_features) {
  if (view.n_points != n_points || view.n_features != n_features) {
    const auto shape = [](std::int64_t rows, std::int64_t columns) {
      return std::string("[").append(std::to_string(rows)) + ", " + std::to_string(columns) + "]";
    };
    refuse(name, "shape " + shape(n_points, n_features), shape(view.n_points, view.n_features));
  }
  if (n_points > 0 && n_features > 0) check_address(name, view.data, view.dtype);
}

void check_like_inputs(const char* name, ConstView view, ConstView x) {
  check_view(name, view, x.n_points, x.n_features);
  if (view.dtype != x.dtype) refuse(name, name_of(x.dtype), name_of(view.dtype));
}

void check_params_count(std::uint64_t expected, std::uint64_t found) {
  if (found != expected) {
    refuse("params", std::to_string(expected) + " values", std::to_string(found));
  }
}

void check(const Description& encoding, const Request& request) {
  const ConstView& x = request.x;
  check_view("x", x, std::max<std::int64_t>(x.n_points, 0), encoding.n_input_dims);
  if (x.dtype != DType::Float32 && x.dtype != DType::Float64) {
    refuse("x", "float32 or float64", name_of(x.dtype));
  }
  const Params& params = request.params;
  check_params_count(encoding.n_params, params.size);
  if (params.size > 0) {
    check_address("params", params.values, params.dtype);
    if (params.mode != GradientMode::Ignore) check_address("gradient", params.gradient, x.dtype);
    if (request.direction.params)
      check_address("direction", request.direction.params, params.dtype);
  }
  if (request.direction.x) check_like_inputs("direction", *request.direction.x, x);
  if (request.dx) check_like_inputs("dx", *request.dx, x);
  if (request.y) check_view("output", *request.y, x.n_points, encoding.n_output_dims);
  if (request.operation == Operation::Backward || request.operation == Operation::DoubleBackward) {
    check_view("dy", request.dy, x.n_points, encoding.n_output_dims);
  }
}

void run(const Description& encoding, const Request& request, const Call& call) {
  check(encoding, request);
  if (call.n_threads < 0) refuse("n_threads", "0 or more", std::to_string(call.n_threads));
  const std::size_t needed = workspace_size(encoding.plan, request, call);
  if (call.workspace.size() < needed) {
    refuse("workspace", std::to_string(needed) + " bytes", std::to_string(call.workspace.size()));
  }
  if (call.device == cpu_device) {
    cpu::CpuBackend backend(call.n_threads);
    evaluate(encoding.plan, request, call, backend);
  } else {
    cuda::StreamLauncher launcher(call.device, call.stream);
    cuda::CudaBackend backend(launcher, call.deterministic);
    evaluate(encoding.plan, request, call, backend);
  }
}

Params without_gradient(const Params& params) { return {params.values, params.dtype, params.size}; }

}  // namespace

Encoding::Encoding(std::int64_t n_input_dims, std::string_view json, const ConfigOptions& options)
    : description_(std::make_shared<const Description>(
          config::describe_encoding(n_input_dims, json, options))) {}

std::int64_t Encoding::n_input_dims() const { return description_->n_input_dims; }
std::int64_t Encoding::n_output_dims() const { return description_->n_output_dims; }
std::int64_t Encoding::alignment() const { return description_->alignment; }
std::uint64_t Encoding::n_params() const { return description_->n_params; }
const std::string& Encoding::hyperparams() const { return description_->canonical; }
const std::vector<Diagnostic>& Encoding::warnings() const { return description_->warnings; }

std::vector<Level> Encoding::levels() const {
  std::vector<Level> levels;
  for_each_table(description_->plan, [&](const TableLeaf& leaf) {
    levels.insert(levels.end(), leaf.levels.begin(), leaf.levels.end());
  });
  std::ranges::sort(levels, {}, &Level::offset);
  return levels;
}

void Encoding::init_params(std::span<float> params, std::uint64_t seed,
                           std::uint64_t first_draw) const {
  check_params_count(n_params(), params.size());
  for_each_table(description_->plan, [&](const TableLeaf& leaf) {
    const std::uint64_t offset = leaf.levels.front().offset;
    initialise_table(params.subspan(offset, leaf.n_params()), seed, first_draw + offset);
  });
}

std::size_t Encoding::workspace_size(Operation operation, std::int64_t n_points, DType input_dtype,
                                     GradientMode mode, const Call& call) const {
  if (n_points < 0) refuse("n_points", "0 or more", std::to_string(n_points));
  const View x{nullptr, input_dtype, n_points, n_input_dims()};
  Request request{operation, x, {}, {x}};
  if (operation != Operation::Backward) request.y = View{};
  if (operation == Operation::Backward || operation == Operation::DoubleBackward) {
    request.dx = x;
    request.params.mode = mode;
  }
  return tinyenc::workspace_size(description_->plan, request, call);
}

void Encoding::forward(ConstView x, const Params& params, View y, const Call& call) const {
  run(*description_, {Operation::Forward, x, without_gradient(params), {}, {}, y}, call);
}

void Encoding::jvp(ConstView x, const Params& params, const Direction& direction, View tangent,
                   const Call& call) const {
  run(*description_, {Operation::Jvp, x, without_gradient(params), direction, {}, tangent}, call);
}

void Encoding::backward(ConstView x, const Params& params, ConstView dy, std::optional<View> dx,
                        const Call& call) const {
  run(*description_, {Operation::Backward, x, params, {}, dy, {}, dx}, call);
}

void Encoding::double_backward(ConstView x, const Params& params, ConstView dy,
                               const Direction& direction, std::optional<View> dx,
                               std::optional<View> ddy, const Call& call) const {
  run(*description_, {Operation::DoubleBackward, x, params, direction, dy, ddy, dx}, call);
}

}  // namespace tinyenc
