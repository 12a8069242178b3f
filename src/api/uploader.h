// Brings arrays from host memory to a GPU without waiting for the work that is queued there.
#pragma once

#include <array>

#include "api/device_memory.h"

namespace tinyenc {

class Uploader {
 public:
  explicit Uploader(int device) : device_(device), on_device_(device) {}
  Uploader(const Uploader&) = delete;
  ~Uploader();

  /// Points each float32 view at a dense copy on the GPU, which lasts until the next upload. The
  /// caller may change the host's arrays at once. Views with null data stay as they are.
  void upload(std::span<ConstView> views, void* stream);

 private:
  /// Page-locked memory, from which a copy runs while the host goes on.
  struct Stage {
    void* memory = nullptr;
    std::size_t n_bytes = 0;
    void* copy_is_done = nullptr;  ///< an event
  };

  int device_;
  Buffer on_device_;
  /// The host can be this many uploads ahead of the GPU.
  std::array<Stage, 3> stages_;
  std::size_t n_uploads_ = 0;
};

/// Copies between float32 views of one shape in host memory.
void copy_on_host(ConstView from, View to);

}  // namespace tinyenc
