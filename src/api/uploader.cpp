#include "api/uploader.h"

#include <algorithm>
#include <stdexcept>

#include "core/integers.h"
#include "cuda/driver.h"

namespace tinyenc {
namespace {

std::size_t room_for(ConstView view) {
  return view.data ? round_up(view.n_points * view.n_features * sizeof(float), 256) : 0;
}

bool is_dense(ConstView view) {
  return view.point_stride == view.n_features && view.feature_stride == 1;
}

}  // namespace

void copy_on_host(ConstView from, View to) {
  const auto* source = static_cast<const float*>(from.data);
  auto* destination = static_cast<float*>(to.data);
  if (is_dense(from) && is_dense(to)) {
    std::copy_n(source, from.n_points * from.n_features, destination);
    return;
  }
  for (std::int64_t point = 0; point < from.n_points; ++point) {
    for (std::int64_t k = 0; k < from.n_features; ++k) {
      destination[point * to.point_stride + k * to.feature_stride] =
          source[point * from.point_stride + k * from.feature_stride];
    }
  }
}

Uploader::~Uploader() {
  for (const Stage& stage : stages_) {
    if (stage.copy_is_done) cuda::release(device_, cuda::Resource::Event, stage.copy_is_done);
    if (stage.memory) cuda::release(device_, cuda::Resource::PinnedMemory, stage.memory);
  }
}

void Uploader::upload(std::span<ConstView> views, void* stream) {
  const cuda::DeviceScope device(device_);
  if (device.capturing_graph(stream)) {
    throw std::invalid_argument(
        "a CUDA graph can only capture calls on arrays that are on the GPU");
  }
  std::size_t n_bytes = 0;
  for (const ConstView& view : views) n_bytes += room_for(view);

  Stage& stage = stages_[n_uploads_++ % stages_.size()];
  if (!stage.copy_is_done)
    stage.copy_is_done = device->create_event(cuda::Driver::event_without_timing);
  device->wait_for_event(stage.copy_is_done);
  if (stage.n_bytes < n_bytes) {
    const std::size_t size = std::max(n_bytes, stage.n_bytes + stage.n_bytes / 4);
    void* const old = std::exchange(stage.memory, device->allocate_pinned(size, 0));
    stage.n_bytes = size;
    if (old) cuda::release(device_, cuda::Resource::PinnedMemory, old);
  }

  auto* const destination = on_device_.with_room_for<std::byte>(n_bytes);
  std::size_t offset = 0;
  for (ConstView& view : views) {
    if (!view.data) continue;
    void* const staged = static_cast<std::byte*>(stage.memory) + offset;
    copy_on_host(view, {staged, DType::Float32, view.n_points, view.n_features});
    view = {destination + offset, DType::Float32, view.n_points, view.n_features};
    offset += room_for(view);
  }
  device->copy(destination, stage.memory, n_bytes, stream);
  device->record_event(stage.copy_is_done, stream);
}

}  // namespace tinyenc
