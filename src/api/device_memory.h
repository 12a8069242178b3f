// Memory that the library owns, which only a trainer has, on the CPU or on a GPU.
#pragma once

#include <utility>

#include "tinyenc/call.h"

namespace tinyenc {

class Buffer {
 public:
  explicit Buffer(int device) : device_(device) {}
  Buffer(Buffer&& other) noexcept
      : device_(other.device_),
        data_(std::exchange(other.data_, nullptr)),
        size_(std::exchange(other.size_, 0)) {}
  ~Buffer() { release(); }

  /// Null until some size has been asked for.
  template <class T = float>
  T* data() const {
    return static_cast<T*>(data_);
  }

  std::size_t size() const { return size_; }

  /// Growing loses the contents, and waits for a GPU to finish with them.
  template <class T = float>
  T* with_room_for(std::size_t n_bytes) {
    if (n_bytes > size_) grow(n_bytes);
    return data<T>();
  }

 private:
  void grow(std::size_t n_bytes);
  void release() noexcept;

  int device_;
  void* data_ = nullptr;
  std::size_t size_ = 0;
};

/// These are queued on the call's stream. If the call is on a GPU, either side of a copy may be
/// host memory.
void copy_bytes(void* to, const void* from, std::size_t n_bytes, const Call& call);
void clear_bytes(void* memory, std::size_t n_bytes, const Call& call);
void wait_for(const Call& call);
/// Whether a CUDA graph is capturing the call's stream.
bool is_being_captured(const Call& call);

}  // namespace tinyenc
