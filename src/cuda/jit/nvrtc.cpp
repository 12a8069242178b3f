#include "cuda/jit/nvrtc.h"

#include <algorithm>
#include <filesystem>
#include <memory>

#include "cuda/jit/embedded.h"
#include "cuda/shared_library.h"

namespace tinyenc::cuda {
namespace {

constexpr int oldest_cuda = 12000;
constexpr const char* install_nvrtc =
    "pip install nvidia-cuda-nvrtc cuda-pathfinder (for a CUDA 12 driver, nvidia-cuda-nvrtc-cu12), "
    "or put a CUDA toolkit's libraries on LD_LIBRARY_PATH";

auto& finder = *new std::function<std::string()>;

void* open_by_name(int flags) {
  for (const char* name : {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"}) {
    if (void* library = dlopen(name, RTLD_LAZY | flags)) return library;
  }
  return nullptr;
}

/// NVRTC opens this second library by its bare name, which the loader would not find in a wheel.
void open_builtins(void* library) {
  auto* const get_version = find_function<int(int*, int*)>(library, "nvrtcVersion", install_nvrtc);
  int major = 0, minor = 0;
  get_version(&major, &minor);
  Dl_info place;
  if (!dladdr(reinterpret_cast<void*>(get_version), &place)) return;
  const std::string name = "libnvrtc-builtins.so." + version_text(1000 * major + 10 * minor);
  dlopen(std::filesystem::path(place.dli_fname).replace_filename(name).c_str(), RTLD_LAZY);
}

void* open_nvrtc() {
  // A copy that the process has loaded already, such as PyTorch's, suits its driver.
  void* library = open_by_name(RTLD_NOLOAD);
  if (const std::string path = !library && finder ? finder() : ""; !path.empty()) {
    library = dlopen(path.c_str(), RTLD_LAZY);
  }
  if (!library) library = open_by_name(0);
  if (!library) {
    throw CudaError(std::string("NVRTC, which compiles the kernels, was not found: ") +
                    install_nvrtc);
  }
  open_builtins(library);
  return library;
}

void* library() {
  static void* const opened = open_nvrtc();
  return opened;
}

template <class... Arguments>
int call(const char* name, Arguments... arguments) {
  return find_function<int(Arguments...)>(library(), name, install_nvrtc)(arguments...);
}

std::string read_output(void* program, const std::string& kind) {
  std::size_t size = 0;
  call(("nvrtcGet" + kind + "Size").c_str(), program, &size);
  std::string output(size, '\0');
  call(("nvrtcGet" + kind).c_str(), program, output.data());
  return output;
}

}  // namespace

void set_nvrtc_finder(std::function<std::string()> find) { finder = std::move(find); }

int nvrtc_version() {
  int major = 0, minor = 0;
  call("nvrtcVersion", &major, &minor);
  return 1000 * major + 10 * minor;
}

std::vector<int> nvrtc_architectures() {
  int count = 0;
  call("nvrtcGetNumSupportedArchs", &count);
  std::vector<int> architectures(count);
  call("nvrtcGetSupportedArchs", architectures.data());
  return architectures;
}

Target choose_target(int architecture, int driver, int nvrtc, const std::vector<int>& supported) {
  const std::string ours = "NVRTC " + version_text(nvrtc),
                    gpu = "sm_" + std::to_string(architecture);
  if (driver < oldest_cuda) {
    throw CudaError("the NVIDIA driver runs CUDA " + version_text(driver) +
                    " at most: install driver 525 or later, for CUDA 12");
  }
  if (nvrtc < oldest_cuda) throw CudaError(ours + " is too old: " + install_nvrtc);
  if (nvrtc / 1000 > driver / 1000) {
    throw CudaError(
        ours + " makes code that this driver, for CUDA " + version_text(driver) +
        ", cannot run: install a newer NVIDIA driver, or replace NVRTC with that of CUDA " +
        std::to_string(driver / 1000) + " (for 12, pip install nvidia-cuda-nvrtc-cu12)");
  }
  if (architecture < 70)
    throw CudaError("this GPU is " + gpu + ", and tinyenc needs sm_70 or later");
  const auto above = std::ranges::upper_bound(supported, architecture);
  if (above == supported.begin()) {
    throw CudaError(ours + " no longer compiles for this GPU (" + gpu +
                    "): replace it with that of CUDA 12 (pip install nvidia-cuda-nvrtc-cu12)");
  }
  return {above[-1], above[-1] != architecture};
}

std::vector<std::string> compile_options(const Target& target) {
  // The suffix adds the instructions that Hopper alone has.
  const char* suffix = target.architecture == 90 && !target.is_ptx ? "a" : "";
  // With no contraction, a point falls in the same cell as on the CPU.
  return {"--gpu-architecture=" + target.name() + suffix, "--std=c++20", "--fmad=false",
          "--device-as-default-execution-space"};
}

std::string compile(const std::string& source, const Target& target) {
  std::vector<const char*> names, texts, options;
  for (const EmbeddedFile& file : embedded_files()) {
    names.push_back(file.name);
    texts.push_back(file.text);
  }
  const std::vector<std::string> option_texts = compile_options(target);
  for (const std::string& option : option_texts) options.push_back(option.c_str());

  void* program = nullptr;
  if (call("nvrtcCreateProgram", &program, source.c_str(), "kernel.cu",
           static_cast<int>(names.size()), texts.data(), names.data())) {
    throw CudaError("NVRTC could not start a compilation");
  }
  const auto destroy = [](void** handle) { call("nvrtcDestroyProgram", handle); };
  const std::unique_ptr<void*, decltype(destroy)> owner(&program, destroy);
  if (call("nvrtcCompileProgram", program, static_cast<int>(options.size()), options.data())) {
    throw CudaError("NVRTC " + version_text(nvrtc_version()) + " could not compile a kernel for " +
                    target.name() + ":\n" + read_output(program, "ProgramLog").c_str() + "\n" +
                    source);
  }
  return read_output(program, target.is_ptx ? "PTX" : "CUBIN");
}

}  // namespace tinyenc::cuda
