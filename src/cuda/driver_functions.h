// The functions of the CUDA driver that we use, from its stable binary interface.
#pragma once

#include <array>
#include <cstddef>

namespace tinyenc::cuda {

struct LaunchAttribute {
  int id;
  alignas(8) int value[16];
};

struct LaunchConfig {
  std::array<unsigned, 3> blocks, threads;
  unsigned shared_bytes;
  void* stream;
  const LaunchAttribute* attributes;
  unsigned n_attributes;
};

/// Each of these throws a `CudaError` that says what to do.
void* find_in_driver(const char* name);
void check_status(const char* name, int status);

/// Calling it throws if it fails.
template <class... Arguments>
struct Command {
  const char* name;
  int (*unchecked)(Arguments...) = reinterpret_cast<int (*)(Arguments...)>(find_in_driver(name));

  void operator()(Arguments... arguments) const { check_status(name, unchecked(arguments...)); }
};

/// A command that puts its result at its first argument.
template <class Result, class... Arguments>
struct Query {
  Command<Result*, Arguments...> command;

  Query(const char* name) : command{name} {}
  Result operator()(Arguments... arguments) const {
    Result result = {};
    command(&result, arguments...);
    return result;
  }
};

struct Driver {
  Driver() { Command<unsigned>{"cuInit"}(0); }

  Query<int> version{"cuDriverGetVersion"};
  Query<int> device_count{"cuDeviceGetCount"};
  Query<int, int> device{"cuDeviceGet"};
  Command<char*, int, int> get_name{"cuDeviceGetName"};
  Command<unsigned char*, int> get_uuid{"cuDeviceGetUuid_v2"};
  Query<std::size_t, int> total_memory{"cuDeviceTotalMem_v2"};
  Query<int, int, int> attribute{"cuDeviceGetAttribute"};
  Query<void*, int> retain_context{"cuDevicePrimaryCtxRetain"};
  Command<int> release_context{"cuDevicePrimaryCtxRelease_v2"};
  Query<void*> current_context{"cuCtxGetCurrent"};
  Command<void*> push_context{"cuCtxPushCurrent_v2"};
  Command<void**> pop_context{"cuCtxPopCurrent_v2"};

  // The rest need a context, which a `DeviceScope` provides. A last pointer is mostly a stream.
  Command<std::size_t*, std::size_t*> get_memory{"cuMemGetInfo_v2"};
  Command<void*, unsigned char, std::size_t, void*> set_bytes{"cuMemsetD8Async"};
  /// Either side may be host memory.
  Command<void*, const void*, std::size_t, void*> copy{"cuMemcpyAsync"};
  Command<void*> wait_for_stream{"cuStreamSynchronize"};
  Command<> wait_for_device{"cuCtxSynchronize"};
  /// What these three make is the caller's to `release`. The last two take flags.
  Query<void*, std::size_t> allocate{"cuMemAlloc_v2"};
  Query<void*, std::size_t, unsigned> allocate_pinned{"cuMemHostAlloc"};
  Query<void*, unsigned> create_event{"cuEventCreate"};
  static constexpr unsigned event_without_timing = 2;
  Command<void*> free{"cuMemFree_v2"};
  Command<void*> free_pinned{"cuMemFreeHost"};
  Command<void*> destroy_event{"cuEventDestroy_v2"};
  Command<void*, void*> record_event{"cuEventRecord"};
  Command<void*> wait_for_event{"cuEventSynchronize"};
  Command<void*, int*, void*, void**, void*, void*> get_capture{"cuStreamGetCaptureInfo_v2"};
  Query<void*, void*, void (*)(void*), unsigned, unsigned> create_user_object{"cuUserObjectCreate"};
  Command<void*, void*, unsigned, unsigned> retain_user_object{"cuGraphRetainUserObject"};
  Query<void*, const void*> load_module{"cuModuleLoadData"};
  Query<void*, void*, const char*> function{"cuModuleGetFunction"};
  Command<void*, int, int> set_function_attribute{"cuFuncSetAttribute"};
  Command<const LaunchConfig*, void*, const void**, void**> launch{"cuLaunchKernelEx"};
};

}  // namespace tinyenc::cuda
