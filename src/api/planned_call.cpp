#include "api/planned_call.h"

#include "platform/process.h"

namespace tinyenc {
namespace {

std::int8_t alignment_of(const void* address) {
  return address ? std::int8_t(reinterpret_cast<std::uintptr_t>(address) % 16) : -1;
}

template <class Data>
std::int8_t alignment_of(const std::optional<BasicView<Data>>& view) {
  return alignment_of(view ? view->data : nullptr);
}

}  // namespace

PlannedCall::PlannedCall(Model model, const Request& request, const Call& call)
    : model_(std::move(model)),
      request_(request),
      call_(call),
      workspace_size_(plan_workspace(model_, request, call)) {}

PlannedCall::Alignments PlannedCall::alignments_of(const Request& request, const Call& call) {
  const auto& [operation, x, params, along, dy, y, dx, loss] = request;
  return {alignment_of(x.data),          alignment_of(params.values),
          alignment_of(call.tape.data),  alignment_of(y),
          alignment_of(dy.data),         alignment_of(dx),
          alignment_of(params.gradient), alignment_of(along.x),
          alignment_of(along.params),    alignment_of(along.dy)};
}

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

  if (to.n_points != request_.x.n_points ||
      alignments_of(request, call) != alignments_of(request_, call_)) {
    workspace_size_ = plan_workspace(model_, request, call);
  }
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
