#include "api/graph_memory.h"

#include <stdexcept>

#include "cuda/capture.h"

namespace tinyenc {

float* with_room_outside_capture(Buffer& buffer, std::size_t n_bytes, const Call& call) {
  if (n_bytes > buffer.size() && is_being_captured(call)) {
    throw std::runtime_error(
        "a trainer cannot allocate memory during the capture of a CUDA graph; make this call "
        "once before the capture, with a batch of the same size");
  }
  return buffer.with_room_for(n_bytes);
}

float* GrowingScratch::with_room_for(std::size_t n_bytes, const Call& call) {
  if (device_ == cpu_device) return buffer_->with_room_for(n_bytes);
  if (n_bytes > buffer_->size() && !is_being_captured(call)) {
    cuda::release_after_graphs();
    if (buffer_.use_count() > 1) buffer_ = std::make_shared<Buffer>(device_);
  }
  cuda::hold_while_captured(device_, call.stream, buffer_);
  return with_room_outside_capture(*buffer_, n_bytes, call);
}

}  // namespace tinyenc
