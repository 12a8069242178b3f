// Memory that a trainer enlarges as it goes, although CUDA graphs may capture its calls.
#pragma once

#include <memory>

#include "api/device_memory.h"

namespace tinyenc {

/// `Buffer::with_room_for`, which throws if the buffer would have to grow during a capture.
float* with_room_outside_capture(Buffer& buffer, std::size_t n_bytes, const Call& call);

/// Memory that may grow while an earlier CUDA graph still uses what it was.
class GrowingScratch {
 public:
  explicit GrowingScratch(int device) : device_(device) {}

  float* with_room_for(std::size_t n_bytes, const Call& call);

 private:
  int device_;
  std::shared_ptr<Buffer> buffer_ = std::make_shared<Buffer>(device_);
};

}  // namespace tinyenc
