// Stands in for NVIDIA's driver, NVML and NVRTC, on a machine that the environment describes:
//
//   DRIVER=12040     the driver's version
//   GPUS="70 90"     the architecture of each GPU; one of 0 fails every query
//   CALLS=file       where each context and each loaded kernel is recorded
//
// An NVRTC reads its version from the file of its own name plus ".version". Its code is a line
// that says who compiled it, and for what.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

namespace {

int architecture_of(int gpu) {
  char* rest = getenv("GPUS");
  long value = -1;
  for (int i = 0; i <= gpu; ++i) value = *rest ? strtol(rest, &rest, 10) : -1;
  return value;
}

template <class... Values>
int record(const char* format, Values... values) {
  FILE* file = fopen(getenv("CALLS"), "a");
  fprintf(file, format, values...);
  return fclose(file);
}

struct Release {
  int major = 0, minor = 0;

  Release() {
    Dl_info place;
    dladdr(reinterpret_cast<void*>(architecture_of), &place);
    char path[4096];
    snprintf(path, sizeof path, "%s.version", place.dli_fname);
    if (FILE* file = fopen(path, "r")) {
      if (fscanf(file, "%d.%d", &major, &minor) != 2) abort();
      fclose(file);
    }
  }

  /// As the real releases report them, from sm_70 on.
  int architectures(int* list) const {
    const int version = 100 * major + minor;
    int count = 0;
    const auto add = [&](int architecture, bool is_known) {
      if (is_known) list[count++] = architecture;
    };
    add(70, major < 13);
    add(75, true), add(80, true), add(86, true), add(89, true), add(90, true);
    add(100, version >= 1208), add(120, version >= 1208);
    return count;
  }
};

char code[256];

}  // namespace

#define SUCCEEDS(name) \
  int name() { return 0; }

extern "C" {

int cuDriverGetVersion(int* version) { return *version = atoi(getenv("DRIVER")), 0; }
int cuGetErrorString(int, const char** text) { return *text = "the GPU is lost", 0; }
int cuDeviceGetCount(int* count) {
  for (*count = 0; architecture_of(*count) >= 0;) ++*count;
  return 0;
}
int cuDeviceGet(int* gpu, int index) { return *gpu = index, architecture_of(index) == 0; }
int cuDeviceGetName(char* name, int size, int gpu) {
  return snprintf(name, size, "Card %d", gpu), 0;
}
int cuDeviceGetUuid_v2(unsigned char* bytes, int gpu) {
  for (int i = 0; i < 16; ++i) bytes[i] = i < 15 ? 0x11 * i + 1 : gpu;
  return 0;
}
int cuDeviceTotalMem_v2(size_t* size, int) { return *size = 8000000, 0; }
int cuDeviceGetAttribute(int* value, int which, int gpu) {
  const int architecture = architecture_of(gpu);
  if (which == 16) return *value = 128, 0;                                    // multiprocessors
  if (which == 97) return *value = (architecture < 90 ? 163 : 227) << 10, 0;  // shared bytes
  return *value = which == 75 ? architecture / 10 : which == 76 ? architecture % 10 : 65536, 0;
}
int cuDevicePrimaryCtxRetain(void** context, int gpu) {
  return *context = code + gpu, record("retain %d\n", gpu);
}
int cuDevicePrimaryCtxRelease_v2(int gpu) { return record("release %d\n", gpu); }
int cuMemGetInfo_v2(size_t* free, size_t*) { return *free = 5000000, 0; }
int cuModuleLoadData(void**, const char* image) { return record("load %s\n", image); }
SUCCEEDS(cuInit);
SUCCEEDS(cuCtxGetCurrent);
SUCCEEDS(cuCtxPushCurrent_v2);
SUCCEEDS(cuCtxPopCurrent_v2);
SUCCEEDS(cuMemsetD8Async);
SUCCEEDS(cuMemcpyAsync);
SUCCEEDS(cuStreamSynchronize);
SUCCEEDS(cuMemAlloc_v2);
SUCCEEDS(cuMemFree_v2);
SUCCEEDS(cuMemHostAlloc);
SUCCEEDS(cuMemFreeHost);
SUCCEEDS(cuEventCreate);
SUCCEEDS(cuEventDestroy_v2);
SUCCEEDS(cuEventRecord);
SUCCEEDS(cuEventSynchronize);
SUCCEEDS(cuCtxSynchronize);
SUCCEEDS(cuStreamGetCaptureInfo_v2);
SUCCEEDS(cuUserObjectCreate);
SUCCEEDS(cuGraphRetainUserObject);
SUCCEEDS(cuModuleGetFunction);
SUCCEEDS(cuFuncSetAttribute);
SUCCEEDS(cuLaunchKernelEx);

int nvmlInit_v2() { return getenv("NO_NVML") != nullptr; }
int nvmlDeviceGetHandleByUUID(const char* uuid, size_t* gpu) {
  return sscanf(uuid, "GPU-01122334-4556-6778-899a-abbccddeef%zx", gpu) != 1;
}
int nvmlDeviceGetMemoryInfo(size_t gpu, unsigned long long* sizes) {
  return sizes[1] = 7000000 + gpu, 0;
}
SUCCEEDS(nvmlShutdown);

int nvrtcVersion(int* major, int* minor) {
  const Release release;
  return *major = release.major, *minor = release.minor, 0;
}
int nvrtcGetSupportedArchs(int* list) { return Release().architectures(list), 0; }
int nvrtcGetNumSupportedArchs(int* count) {
  int list[16];
  return *count = Release().architectures(list), 0;
}
int nvrtcCompileProgram(void*, int, const char** options) {
  const Release release;
  snprintf(code, sizeof code, "%d.%d %s", release.major, release.minor, strchr(*options, '=') + 1);
  return 0;
}
int nvrtcGetCUBINSize(void*, size_t* size) { return *size = strlen(code), 0; }
int nvrtcGetCUBIN(void*, char* output) { return memcpy(output, code, strlen(code)), 0; }
int nvrtcGetPTXSize(void*, size_t* size) { return nvrtcGetCUBINSize(nullptr, size); }
int nvrtcGetPTX(void*, char* output) { return nvrtcGetCUBIN(nullptr, output); }
SUCCEEDS(nvrtcCreateProgram);
SUCCEEDS(nvrtcDestroyProgram);

}  // extern "C"
