#include "api/planned_call.h"

namespace tinyenc {
namespace {

/// This is all of an address that checks and plans look at. It is never 0.
std::int64_t alignment_of(const void* address) {
  return address ? reinterpret_cast<std::uintptr_t>(address) % 16 + 1 : -1;
}

std::array<std::int64_t, 6> layout_of(ConstView view) {
  return {alignment_of(view.data), std::int64_t(view.dtype), view.n_points,
          view.n_features,         view.point_stride,        view.feature_stride};
}

}  // namespace

std::size_t PlannedCall::workspace_size(const Model& model, const Request& request,
                                        const Call& call) {
  const auto& [operation, x, params, along, dy, y, dx, loss, postponed, order] = request;
  const Layouts layouts{{layout_of(x),
                         layout_of(call.tape),
                         layout_of(dy),
                         layout_of(y.value_or(View{})),
                         layout_of(dx.value_or(View{})),
                         layout_of(along.x.value_or(ConstView{})),
                         layout_of(along.dy.value_or(ConstView{})),
                         {alignment_of(params.values), alignment_of(params.gradient),
                          alignment_of(along.params), int(params.dtype), std::int64_t(params.size)},
                         {int(operation), call.n_threads, call.deterministic}}};
  if (layouts != layouts_) {
    workspace_size_ = plan_workspace(model, request, call);
    layouts_ = layouts;
  }
  return workspace_size_;
}

}  // namespace tinyenc
