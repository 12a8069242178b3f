// What `tinyenc.jax` needs to write a call for XLA.
#pragma once

#include "bindings/arguments.h"
#include "bindings/xla_handlers.h"
#include "tinyenc/model.h"

namespace tinyenc::bindings {

inline void bind_xla(pybind11::module_& module) {
  module.def("xla_handler", [](bool is_for_cuda) {
    return pybind11::capsule(
        reinterpret_cast<void*>(is_for_cuda ? xla::run_on_cuda : xla::run_on_cpu));
  });
  module.def("workspace_size", [](const Model& model, int operation, std::int64_t n_points,
                                  int input_dtype, bool wants_dparams, const Call& call) {
    const GradientMode mode = wants_dparams ? GradientMode::Overwrite : GradientMode::Ignore;
    return model.workspace_size(static_cast<Operation>(operation), n_points,
                                static_cast<DType>(input_dtype), mode, call);
  });
}

}  // namespace tinyenc::bindings
