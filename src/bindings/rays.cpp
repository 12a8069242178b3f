// The passes of math/rays/. Python checks the shapes and the limits, and names each field in a
// dict.
#include "bindings/arguments.h"
#include "bindings/bindings.h"
#include "cpu/ray_passes.h"
#include "cuda/jit/kernel_cache.h"
#include "cuda/launch/ray_launch.h"
#include "tinyenc/math/rays/distortion.h"
#include "tinyenc/math/rays/marching.h"

namespace tinyenc::bindings {
namespace {

namespace py = pybind11;
using namespace math::rays;

/// Becomes the type of the field that it fills. An array is its address, and what is absent is 0.
struct Field {
  py::handle value;

  template <class T>
  operator T() const {
    if (!value) return T{};
    if constexpr (std::is_pointer_v<T>) {
      return static_cast<T>(pointer(value.cast<Address>()));
    } else {
      return value.cast<T>();
    }
  }
};

template <class Real>
struct Passes {
  const py::dict& fields;
  const Call& call;

  Field operator[](const char* name) const { return {PyDict_GetItemString(fields.ptr(), name)}; }

  template <class Pass>
  void run(const char* entry, const Pass& pass) const {
    const SignalWatch signals;
    const ReleasedGil gil;
    if (call.device == cpu_device) return cpu::run_ray_pass(pass, call.n_threads);
    cuda::StreamLauncher launcher(call.device, call.stream);
    const DType dtype = sizeof(Real) == 4 ? DType::Float32 : DType::Float64;
    cuda::run_ray_pass(launcher, entry, dtype, pass.n_teams(), &pass);
  }

  void run(const std::string& name) const {
    const Passes& f = *this;
    const char* entry = name.c_str();
    const Packing packing{f["splits"], f["n_rays"], f["n_samples"]};
    const Medium<Real> medium{f["matter"], f["t_starts"], f["t_ends"], f["is_density"]};
    const Channels<Real> channels{f["values"], f["sums"], f["d_sums"], f["d_values"],
                                  f["n_channels"]};
    const EndsGradient<Real> ends{f["d_t_starts"], f["d_t_ends"]};
    const auto selection = [&] {
      return Selection<Real>{f["counts"],       f["kept"],       f["totals"], f["new_ray_indices"],
                             f["new_t_starts"], f["new_t_ends"], f["n_rays"], f["capacity"]};
    };
    const auto grid = [&] {
      return OccupancyGrid<Real>{f["boxes"],
                                 f["binaries"],
                                 f["summary"],
                                 f["n_levels"],
                                 {f["size_x"], f["size_y"], f["size_z"]}};
    };
    if (name == "find_splits") {
      run(entry, FindSplits<Real>{f["ray_indices"], f["splits"], f["n_rays"], f["n_samples"]});
    } else if (name == "place_samples") {
      run(entry, PlaceSamples<Real>{f["origins"], f["directions"], f["t_starts"], f["t_ends"],
                                    f["ray_indices"], f["points"], f["sample_directions"],
                                    f["n_rays"], f["n_samples"]});
    } else if (name == "summarize") {
      run(entry, Summarize<Real>{grid()});
    } else if (name == "march") {
      run(entry, March<Real>{selection(), f["origins"], f["directions"], f["t_min"], f["t_max"],
                             f["jitter"], grid(), f["first_intervals"], f["near_plane"],
                             f["far_plane"], f["step"], f["cone_angle"], f["growth"]});
    } else if (name == "select_visible") {
      run(entry, SelectVisible<Real>{selection(), packing, medium, f["was_kept"], f["least_alpha"],
                                     f["least_transmittance"]});
    } else if (name == "composite") {
      run(entry, Composite<Real>{packing, medium, channels, f["weights"], f["transmittances"],
                                 f["alphas"], f["opacities"], f["depths"]});
    } else if (name == "composite_gradient") {
      run(entry, CompositeGradient<Real>{packing, medium, channels, f["d_weights"],
                                         f["d_transmittances"], f["d_alphas"], f["d_opacities"],
                                         f["d_depths"], f["d_matter"], ends});
    } else if (name == "accumulate") {
      run(entry, Accumulate<Real>{packing, f["matter"], channels});
    } else if (name == "accumulate_gradient") {
      run(entry, AccumulateGradient<Real>{packing, f["matter"], channels, f["d_matter"]});
    } else if (name == "distortion") {
      run(entry, Distortion<Real>{packing, medium, f["losses"]});
    } else if (name == "distortion_gradient") {
      run(entry, DistortionGradient<Real>{packing, medium, f["d_losses"], f["d_matter"], ends});
    } else {
      throw py::value_error("there is no pass over rays named " + name);
    }
  }
};

void run_ray_pass(const std::string& name, int dtype, const py::dict& fields, const Call& call) {
  if (DType(dtype) == DType::Float64) return Passes<double>{fields, call}.run(name);
  Passes<float>{fields, call}.run(name);
}

py::bytes compile_ray_kernel(const std::string& name, int dtype, int architecture) {
  const cuda::Kernel kernel = cuda::ray_kernel(name.c_str(), DType(dtype));
  const std::string image =
      (ReleasedGil(),
       cuda::compile_cached(kernel.name(), kernel.source(), cuda::choose_toolchain(architecture)));
  return image;
}

}  // namespace

void bind_rays(py::module_& module) {
  module.attr("MAX_INTERVALS") = max_intervals;
  module.attr("SUMMARY_WORDS") = Summarize<float>::n_blocks * Summarize<float>::n_blocks;
  module.def("run_ray_pass", run_ray_pass);
  module.def("compile_ray_kernel", compile_ray_kernel);
}

}  // namespace tinyenc::bindings
