#include "api/planned_call.h"

#include "platform/process.h"

namespace tinyenc {
namespace {

/// Besides the number of points, this is all of a placement that checks and plans look at.
std::uint64_t alignments_of(const Placement& to) {
  std::uint64_t digits = 0;
  for (const void* address : {to.x, to.params, to.tape, to.y, to.dy, to.dx, to.gradient, to.along_x,
                              to.along_params, to.along_dy}) {
    digits = digits * 17 + (address ? reinterpret_cast<std::uintptr_t>(address) % 16 : 16);
  }
  return digits;
}

}  // namespace

PlannedCall::PlannedCall(Model model, const Request& request, const Call& call)
    : model_(std::move(model)),
      request_(request),
      call_(call),
      workspace_size_(plan_workspace(model_, request, call)) {}

void PlannedCall::move_to(const Placement& to) {
  Request request = request_;
  Call call = call_;
  const auto move = [&](auto& view, void* address) {
    view.data = address;
    view.n_points = to.n_points;
  };
  move(request.x, to.x);
  move(call.tape, to.tape);
  move(request.dy, to.dy);
  if (request.y) move(*request.y, to.y);
  if (request.dx) move(*request.dx, to.dx);
  if (request.direction.x) move(*request.direction.x, to.along_x);
  if (request.direction.dy) move(*request.direction.dy, to.along_dy);
  request.params.values = to.params;
  request.params.gradient = to.gradient;
  request.direction.params = to.along_params;

  const std::uint64_t alignments = alignments_of(to);
  if (to.n_points != request_.x.n_points || alignments != alignments_) {
    workspace_size_ = plan_workspace(model_, request, call);
  }
  alignments_ = alignments;
  request_ = request;
  call_ = call;
}

void PlannedCall::advise_huge_pages() const {
  const auto& [operation, x, params, along, dy, y, dx, loss] = request_;
  const View gradient{params.gradient, x.dtype, 1, std::int64_t(params.size)};
  const View tape = operation == Operation::Forward ? call_.tape : View{};
  for (const View& result : {y.value_or(View{}), dx.value_or(View{}), gradient, tape}) {
    const std::size_t n_bytes = result.n_points * result.n_features * size_of(result.dtype);
    if (result.data && n_bytes >= 4 << 20) platform::advise_huge_pages(result.data, n_bytes);
  }
}

void PlannedCall::run(std::span<std::byte> workspace) const {
  Call call = call_;
  call.workspace = workspace;
  run_planned(model_, request_, call);
}

}  // namespace tinyenc
