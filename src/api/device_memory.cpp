#include "api/device_memory.h"

#include <algorithm>
#include <cstring>
#include <new>

#include "cuda/driver.h"
#include "platform/process.h"

namespace tinyenc {
namespace {

constexpr std::align_val_t cache_line{64};

}  // namespace

void Buffer::grow(std::size_t n_bytes) {
  // A batch that grows a little at every step should not allocate at every step.
  n_bytes = std::max(n_bytes, size_ + size_ / 4);
  release();
  if (device_ == cpu_device) {
    data_ = ::operator new(n_bytes, cache_line);
    platform::advise_huge_pages(data_, n_bytes);
  } else {
    data_ = cuda::DeviceScope(device_)->allocate(n_bytes);
  }
  size_ = n_bytes;
}

void Buffer::release() noexcept {
  size_ = 0;
  void* const data = std::exchange(data_, nullptr);
  if (device_ == cpu_device) return ::operator delete(data, cache_line);
  if (data) cuda::release(device_, cuda::Resource::DeviceMemory, data);
}

void copy_bytes(void* to, const void* from, std::size_t n_bytes, const Call& call) {
  if (n_bytes == 0) return;
  if (call.device != cpu_device) {
    return cuda::DeviceScope(call.device)->copy(to, from, n_bytes, call.stream);
  }
  std::memmove(to, from, n_bytes);
}

void clear_bytes(void* memory, std::size_t n_bytes, const Call& call) {
  if (n_bytes == 0) return;
  if (call.device != cpu_device) {
    return cuda::DeviceScope(call.device)->set_bytes(memory, 0, n_bytes, call.stream);
  }
  std::memset(memory, 0, n_bytes);
}

void wait_for(const Call& call) {
  if (call.device != cpu_device) cuda::DeviceScope(call.device)->wait_for_stream(call.stream);
}

bool is_being_captured(const Call& call) {
  return call.device != cpu_device && cuda::DeviceScope(call.device).capturing_graph(call.stream);
}

}  // namespace tinyenc
