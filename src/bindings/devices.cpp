#include "tinyenc/devices.h"

#include <pybind11/stl/filesystem.h>

#include "bindings/arguments.h"
#include "bindings/bindings.h"
#include "cpu/paths.h"
#include "cuda/capture.h"
#include "cuda/jit/toolchain.h"
#include "cuda/offline.h"
#include "platform/process.h"
#include "platform/processors.h"

namespace tinyenc::bindings {
namespace {

namespace py = pybind11;
using namespace py::literals;

py::dict cpu_dict() {
  const CpuInfo info = cpu_info();
  return py::dict("path"_a = info.path, "paths"_a = info.paths, "n_threads"_a = info.n_threads);
}

py::dict cuda_dict() {
  const CudaInfo info = (ReleasedGil(), cuda_info());
  py::list gpus;
  for (const GpuInfo& gpu : info.gpus) {
    gpus.append(py::dict("name"_a = gpu.name, "compute_capability"_a = gpu.compute_capability,
                         "free_memory"_a = gpu.free_memory, "total_memory"_a = gpu.total_memory,
                         "shared_memory"_a = gpu.shared_memory, "problem"_a = gpu.problem,
                         "nvrtc_version"_a = gpu.nvrtc_version, "nvrtc_path"_a = gpu.nvrtc_path,
                         "target"_a = gpu.target));
  }
  return py::dict("driver_version"_a = info.driver_version, "nvrtc_version"_a = info.nvrtc_version,
                  "nvrtc_path"_a = info.nvrtc_path, "cache_directory"_a = info.cache_directory,
                  "problem"_a = info.problem, "gpus"_a = gpus);
}

/// NVRTC's wheels put it where only Python knows to look.
std::vector<std::filesystem::path> nvrtc_folders() {
  const py::gil_scoped_acquire gil;
  return call_back("tinyenc._nvrtc", "folders", py::tuple())
      .cast<std::vector<std::filesystem::path>>();
}

py::list compile_kernels(const Model& model, int architecture, int input_dtype, int params_dtype,
                         int output_dtype, bool deterministic) {
  const auto kernels =
      (ReleasedGil(), cuda::compile_kernels(model, architecture, static_cast<DType>(input_dtype),
                                            static_cast<DType>(params_dtype),
                                            static_cast<DType>(output_dtype), deterministic));
  py::list compiled;
  for (const auto& [name, image] : kernels) compiled.append(py::make_tuple(name, py::bytes(image)));
  return compiled;
}

}  // namespace

void bind_devices(py::module_& module) {
  cuda::set_nvrtc_folders(nvrtc_folders);
  py::register_exception<CudaError>(module, "CudaError", PyExc_RuntimeError);
  module.def("advise_huge_pages", [](Address address, std::size_t n_bytes) {
    platform::advise_huge_pages(pointer(address), n_bytes);
  });
  py::class_<cuda::Captures>(module, "Captures")
      .def(py::init())
      .def("note", [](cuda::Captures& self, Call call) { self.note(call.device, call.stream); })
      .def("may_be_alive", &cuda::Captures::may_be_alive)
      .def("any_alive", &cuda::Captures::any_alive, WithoutGil());
  module.def("set_cpu_path", cpu::select_path);
  module.def("cpu_quota", platform::cpu_quota);
  module.def("cpu_info", cpu_dict);
  module.def("cuda_info", cuda_dict);
  module.def("compile_kernels", compile_kernels);
  module.def(
      "nvrtc_architectures", [] { return cuda::nvrtc_without_gpu().architectures(); },
      WithoutGil());
}

}  // namespace tinyenc::bindings
