#include "cuda/jit/nvrtc.h"

#include <memory>
#include <thread>

#include "cuda/jit/embedded.h"
#include "tinyenc/devices.h"

namespace tinyenc::cuda {

std::vector<std::string> compile_options(const Target& target) {
  // The suffix adds the instructions that Hopper alone has.
  const char* suffix = target.architecture == 90 && !target.is_ptx ? "a" : "";
  // With no contraction, a point falls in the same cell as on the CPU.
  return {"--gpu-architecture=" + target.name() + suffix, "--std=c++20", "--fmad=false",
          "--device-as-default-execution-space"};
}

template <class... Values>
static auto* function_of(const platform::Library& library, const std::string& name) {
  auto* const found = library.find<int(Values...)>(name.c_str());
  if (!found) throw platform::LibraryError("it has no function " + name);
  return found;
}

template <class... Values>
int Nvrtc::call(const std::string& function, Values... values) const {
  return function_of<Values...>(library_, function)(values...);
}

Nvrtc::Nvrtc(const std::filesystem::path& name) : library_(name) {
  call("nvrtcVersion", &version_.major, &version_.minor);
  file_ = library_.file_of("nvrtcVersion");
  // NVRTC opens this second library by its bare name, which the loader would not find in a wheel.
  const std::string builtins = platform::nvrtc_builtins_name(version_.major, version_.minor);
  const std::filesystem::path beside = file_.parent_path() / builtins;
  std::error_code ignored;
  platform::Library{exists(beside, ignored) ? beside : std::filesystem::path(builtins)};
}

std::vector<int> Nvrtc::architectures() const {
  int count = 0;
  call("nvrtcGetNumSupportedArchs", &count);
  std::vector<int> architectures(count);
  call("nvrtcGetSupportedArchs", architectures.data());
  return architectures;
}

std::string Nvrtc::read_output(void* program, const std::string& kind) const {
  std::size_t size = 0;
  call("nvrtcGet" + kind + "Size", program, &size);
  std::string output(size, '\0');
  call("nvrtcGet" + kind, program, output.data());
  return output;
}

std::string Nvrtc::compile(const std::string& source, const Target& target) const {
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
  const auto destroy = [this](void** handle) { call("nvrtcDestroyProgram", handle); };
  const std::unique_ptr<void*, decltype(destroy)> owner(&program, destroy);
  auto* const run = function_of<void*, int, const char**>(library_, "nvrtcCompileProgram");
  int status = 0;
  // NVRTC 12.1 leaves its thread in the "C" locale, where Python would open text files as ASCII.
  std::thread([&] {
    status = run(program, static_cast<int>(options.size()), options.data());
  }).join();
  if (status) {
    throw CudaError("NVRTC " + version_.text() + " could not compile a kernel for " +
                    target.name() + ":\n" + read_output(program, "ProgramLog").c_str() + "\n" +
                    source);
  }
  return read_output(program, target.is_ptx ? "PTX" : "CUBIN");
}

}  // namespace tinyenc::cuda
