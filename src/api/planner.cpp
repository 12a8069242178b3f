#include "api/planner.h"

#include <algorithm>

namespace tinyenc {
namespace {

constexpr std::size_t max_plans = 16;

/// Kernels are chosen by whether an array is there, and by how wide an access its address allows.
std::int64_t placement_of(const void* address) {
  return address ? std::int64_t(reinterpret_cast<std::uintptr_t>(address) % 16) : -1;
}

}  // namespace

Planner::Shape Planner::shape_of(const Request& request, const Call& call) {
  Shape shape{};
  std::size_t size = 0;
  const auto add = [&](auto... values) { ((shape.at(size++) = std::int64_t(values)), ...); };
  const auto& [operation, x, params, direction, dy, y, dx, loss] = request;
  add(operation, x.n_points, params.dtype, params.mode);
  add(placement_of(params.values), placement_of(params.gradient), placement_of(direction.params));
  add(call.device, call.deterministic, call.n_threads, call.network_dtype);
  for (const ConstView& view :
       {x, dy, direction.x.value_or(ConstView{}), direction.dy.value_or(ConstView{}),
        ConstView(y.value_or(View{})), ConstView(dx.value_or(View{})), ConstView(call.tape)}) {
    add(placement_of(view.data), view.dtype, view.point_stride, view.feature_stride);
  }
  add(call.tape.n_points, call.tape.n_features, y.has_value(), dx.has_value(), loss.has_value());
  return shape;
}

std::size_t Planner::workspace_for(const Request& request, const Call& call) {
  check_call(model_, request, call);
  const Shape shape = shape_of(request, call);
  const auto kept = std::ranges::find(plans_, shape, &Plan::shape);
  if (kept != plans_.end()) return kept->n_workspace_bytes;

  const std::size_t n_bytes = plan_workspace(model_, request, call);
  if (plans_.size() == max_plans) plans_.erase(plans_.begin());
  plans_.push_back({shape, n_bytes});
  return n_bytes;
}

}  // namespace tinyenc
