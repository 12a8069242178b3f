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
constexpr int function_max_dynamic_shared_size = 8;
constexpr unsigned event_without_timing = 2;
constexpr int capture_is_active = 1;
constexpr unsigned destructor_is_not_awaited = 1, graph_takes_reference = 1;

class Driver {
  static platform::Library open() try {
    return platform::Library(platform::cuda_driver_name());
  } catch (const platform::LibraryError&) {
    if (platform::is_macos) throw CudaError("macOS has no CUDA, so tinyenc runs on the CPU there");
    throw CudaError(
        std::string("no NVIDIA driver was found (") + platform::cuda_driver_name() +
        "): install one, or in a container pass the GPU through (docker run --gpus all)");
  }

  template <class Signature>
  Signature* find(const char* name) const {
    if (auto* const function = library_.find<Signature>(name)) return function;
    throw CudaError(std::string(name) + " is missing: install NVIDIA driver 525 or later");
  }

  /// A driver function that throws when it fails.
  template <class... Arguments>
  class Function {
   public:
    Function(const Driver& driver, const char* name)
        : unchecked(driver.find<int(Arguments...)>(name)), driver_(driver), name_(name) {}

    void operator()(Arguments... arguments) const {
      if (const int status = unchecked(arguments...)) {
        const char* reason = nullptr;
        driver_.find<int(int, const char**)>("cuGetErrorString")(status, &reason);
        throw CudaError(std::string(name_) + " failed: " + (reason ? reason : "unknown error"));
      }
    }

    int (*const unchecked)(Arguments...);

   private:
    const Driver& driver_;
    const char* name_;
  };

  platform::Library library_ = open();

 public:
  Driver() { Function<unsigned>(*this, "cuInit")(0); }

  Function<int*> get_version{*this, "cuDriverGetVersion"};
  Function<int*> get_device_count{*this, "cuDeviceGetCount"};
  Function<int*, int> get_device{*this, "cuDeviceGet"};
  Function<char*, int, int> get_name{*this, "cuDeviceGetName"};
  Function<unsigned char*, int> get_uuid{*this, "cuDeviceGetUuid_v2"};
  Function<std::size_t*, int> get_total_memory{*this, "cuDeviceTotalMem_v2"};
  Function<int*, int, int> get_attribute{*this, "cuDeviceGetAttribute"};
  Function<void**, int> retain_context{*this, "cuDevicePrimaryCtxRetain"};
  Function<int> release_context{*this, "cuDevicePrimaryCtxRelease_v2"};
  Function<void**> get_context{*this, "cuCtxGetCurrent"};
  Function<void*> push_context{*this, "cuCtxPushCurrent_v2"};
  Function<void**> pop_context{*this, "cuCtxPopCurrent_v2"};
  Function<std::size_t*, std::size_t*> get_memory{*this, "cuMemGetInfo_v2"};
  Function<void*, unsigned char, std::size_t, void*> set_bytes{*this, "cuMemsetD8Async"};
  Function<void*, const void*, std::size_t, void*> copy{*this, "cuMemcpyAsync"};
  Function<void*> wait_for_stream{*this, "cuStreamSynchronize"};
  Function<void**, std::size_t> allocate{*this, "cuMemAlloc_v2"};
  Function<void*> free{*this, "cuMemFree_v2"};
  Function<void**, std::size_t, unsigned> allocate_pinned{*this, "cuMemHostAlloc"};
  Function<void*> free_pinned{*this, "cuMemFreeHost"};
  Function<void**, unsigned> create_event{*this, "cuEventCreate"};
  Function<void*> destroy_event{*this, "cuEventDestroy_v2"};
  Function<void*, void*> record_event{*this, "cuEventRecord"};
  Function<void*> wait_for_event{*this, "cuEventSynchronize"};
  Function<void*, int*, void*, void**, void*, void*> get_capture{*this,
                                                                 "cuStreamGetCaptureInfo_v2"};
  Function<void**, void*, void (*)(void*), unsigned, unsigned> create_user_object{
      *this, "cuUserObjectCreate"};
  Function<void*, void*, unsigned, unsigned> retain_user_object{*this, "cuGraphRetainUserObject"};
  Function<> wait_for_device{*this, "cuCtxSynchronize"};
  Function<void**, const void*> load_module{*this, "cuModuleLoadData"};
  Function<void**, void*, const char*> get_function{*this, "cuModuleGetFunction"};
  Function<void*, int, int> set_function_attribute{*this, "cuFuncSetAttribute"};
  Function<void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*,
           const void**, void**>
      launch{*this, "cuLaunchKernel"};
};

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

Version driver_version() {
  int version = 0;
  driver().get_version(&version);
  return {version / 1000, version % 1000 / 10};
}

int device_count() {
  int count = 0;
  driver().get_device_count(&count);
  return count;
}

Gpu::Gpu(int index) {
  if (index < 0 || index >= device_count()) {
    throw std::invalid_argument("device: expected a GPU index from 0 to " +
                                std::to_string(device_count() - 1) + ", got " +
                                std::to_string(index));
  }
  driver().get_device(&handle_, index);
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
  const auto attribute = [&](DeviceAttribute which) {
    int value = 0;
    driver().get_attribute(&value, which, handle_);
    return value;
  };
  return {attribute(capability_major) * 10 + attribute(capability_minor),
          attribute(multiprocessor_count), attribute(max_shared_memory_per_block_optin),
          attribute(l2_cache_size)};
}

std::size_t Gpu::total_memory() const {
  std::size_t total = 0;
  driver().get_total_memory(&total, handle_);
  return total;
}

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

void* Gpu::retain_context() const {
  void* context = nullptr;
  driver().retain_context(&context, handle_);
  return context;
}

DeviceScope::DeviceScope(int device) : index_(device), device_(device_at(device)) {
  void* current = nullptr;
  driver().get_context(&current);
  was_pushed_ = current != device_.context;
  if (was_pushed_) driver().push_context(device_.context);
}

DeviceScope::~DeviceScope() {
  void* popped = nullptr;
  if (was_pushed_) driver().pop_context.unchecked(&popped);
}

const DeviceLimits& DeviceScope::limits() const { return device_.limits; }

void* DeviceScope::load_kernel(const std::string& image, const char* name,
                               bool has_dynamic_shared) const {
  void *module = nullptr, *kernel = nullptr;
  driver().load_module(&module, image.c_str());
  driver().get_function(&kernel, module, name);
  if (has_dynamic_shared) {
    driver().set_function_attribute(kernel, function_max_dynamic_shared_size,
                                    limits().shared_bytes);
  }
  return kernel;
}

void DeviceScope::launch(void* kernel, const LaunchShape& shape, int block_size, void* stream,
                         const void* argument) const {
  driver().launch(kernel, shape.blocks[0], shape.blocks[1], shape.blocks[2], block_size, 1, 1,
                  shape.shared_bytes, stream, &argument, nullptr);
}

void DeviceScope::clear(void* memory, std::size_t n_bytes, void* stream) const {
  driver().set_bytes(memory, 0, n_bytes, stream);
}

void DeviceScope::copy(void* to, const void* from, std::size_t n_bytes, void* stream) const {
  driver().copy(to, from, n_bytes, stream);
}

void DeviceScope::wait_for_stream(void* stream) const { driver().wait_for_stream(stream); }

void* DeviceScope::allocate(std::size_t n_bytes) const {
  void* memory = nullptr;
  driver().allocate(&memory, n_bytes);
  return memory;
}

void* DeviceScope::allocate_pinned(std::size_t n_bytes) const {
  void* memory = nullptr;
  driver().allocate_pinned(&memory, n_bytes, 0);
  return memory;
}

void* DeviceScope::create_event() const {
  void* event = nullptr;
  driver().create_event(&event, event_without_timing);
  return event;
}

void DeviceScope::record_event(void* event, void* stream) const {
  driver().record_event(event, stream);
}

void DeviceScope::wait_for_event(void* event) const { driver().wait_for_event(event); }

void* DeviceScope::capturing_graph(void* stream) const {
  int status = 0;
  void* graph = nullptr;
  driver().get_capture(stream, &status, nullptr, &graph, nullptr, nullptr);
  return status == capture_is_active ? graph : nullptr;
}

void DeviceScope::when_destroyed(void* graph, void* argument, void (*notify)(void*)) const {
  void* object = nullptr;
  driver().create_user_object(&object, argument, notify, 1, destructor_is_not_awaited);
  driver().retain_user_object(graph, object, 1, graph_takes_reference);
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
