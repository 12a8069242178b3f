#include "cuda/driver.h"

#include <map>
#include <mutex>

#include "platform/library.h"

namespace tinyenc::cuda {

struct Device {
  DeviceLimits limits;
  void* context;
};

namespace {

// From the driver's stable binary interface.
enum DeviceAttribute {
  multiprocessor_count = 16,
  l2_cache_size = 38,
  capability_major = 75,
  capability_minor = 76,
  max_shared_memory_per_block_optin = 97,
};
constexpr int capture_is_active = 1;

platform::Library open_library() try {
  return platform::Library(platform::cuda_driver_name());
} catch (const platform::LibraryError&) {
  if (platform::is_macos) throw CudaError("macOS has no CUDA, so tinyenc runs on the CPU there");
  throw CudaError(std::string("no NVIDIA driver was found (") + platform::cuda_driver_name() +
                  "): install one, or in a container pass the GPU through (docker run --gpus all)");
}

const Driver& driver() {
  static const Driver loaded;
  return loaded;
}

Device open_device(int index) {
  const Gpu gpu(index);
  return {gpu.limits(), gpu.retain_context()};
}

const Device& device_at(int index) {
  static std::mutex mutex;
  static auto& devices = *new std::map<int, Device>;
  const std::lock_guard lock(mutex);
  const auto found = devices.find(index);
  return (found != devices.end() ? found : devices.emplace(index, open_device(index)).first)
      ->second;
}

}  // namespace

void* find_in_driver(const char* name) {
  static const platform::Library library = open_library();
  if (void* const function = library.find<void>(name)) return function;
  throw CudaError(std::string(name) + " is missing: install NVIDIA driver 525 or later");
}

void check_status(const char* name, int status) {
  if (status == 0) return;
  const char* reason = nullptr;
  Command<int, const char**>{"cuGetErrorString"}.unchecked(status, &reason);
  throw CudaError(std::string(name) + " failed: " + (reason ? reason : "unknown error"));
}

Version driver_version() {
  const int version = driver().version();
  return {version / 1000, version % 1000 / 10};
}

int device_count() { return driver().device_count(); }

Gpu::Gpu(int index) {
  if (index < 0 || index >= device_count()) {
    throw std::invalid_argument("device: expected a GPU index from 0 to " +
                                std::to_string(device_count() - 1) + ", got " +
                                std::to_string(index));
  }
  handle_ = driver().device(index);
}

std::string Gpu::name() const {
  char name[256] = {};
  driver().get_name(name, sizeof name - 1, handle_);
  return name;
}

std::string Gpu::uuid() const {
  unsigned char bytes[16] = {};
  driver().get_uuid(bytes, handle_);
  std::string text;
  for (int i = 0; i < 16; ++i) {
    if (i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    for (const int digit : {bytes[i] / 16, bytes[i] % 16}) text += "0123456789abcdef"[digit];
  }
  return text;
}

DeviceLimits Gpu::limits() const {
  const auto attribute = [&](DeviceAttribute which) { return driver().attribute(which, handle_); };
  return {attribute(capability_major) * 10 + attribute(capability_minor),
          attribute(multiprocessor_count), attribute(max_shared_memory_per_block_optin),
          attribute(l2_cache_size)};
}

std::size_t Gpu::total_memory() const { return driver().total_memory(handle_); }

std::size_t Gpu::free_memory() const {
  void* context = retain_context();
  std::size_t free = 0, total = 0;
  // Nothing may throw before the context is released.
  if (driver().push_context.unchecked(context) == 0) {
    driver().get_memory.unchecked(&free, &total);
    driver().pop_context.unchecked(&context);
  }
  driver().release_context(handle_);
  return free;
}

void* Gpu::retain_context() const { return driver().retain_context(handle_); }

DeviceScope::DeviceScope(int device) : index_(device), device_(device_at(device)) {
  was_pushed_ = driver().current_context() != device_.context;
  if (was_pushed_) driver().push_context(device_.context);
}

DeviceScope::~DeviceScope() {
  void* popped = nullptr;
  if (was_pushed_) driver().pop_context.unchecked(&popped);
}

const DeviceLimits& DeviceScope::limits() const { return device_.limits; }

const Driver* DeviceScope::operator->() const { return &driver(); }

void* DeviceScope::capturing_graph(void* stream) const {
  int status = 0;
  void* graph = nullptr;
  driver().get_capture(stream, &status, nullptr, &graph, nullptr, nullptr);
  return status == capture_is_active ? graph : nullptr;
}

void release(int device, Resource kind, void* resource) noexcept try {
  const DeviceScope scope(device);
  if (kind == Resource::Event) return driver().destroy_event(resource);
  // Queued work may still use the memory.
  driver().wait_for_device();
  (kind == Resource::DeviceMemory ? driver().free : driver().free_pinned)(resource);
} catch (const std::exception&) {
}

}  // namespace tinyenc::cuda
