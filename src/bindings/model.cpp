// The one handle that every front end holds. An encoding is a model with no layers.
#include "tinyenc/model.h"

#include "api/planner.h"
#include "bindings/arguments.h"
#include "bindings/bindings.h"
#include "core/network.h"
#include "platform/process.h"

namespace tinyenc::bindings {
namespace {

namespace py = pybind11;

void init_params(const Model& model, Address params, std::uint64_t seed) {
  model.init_params({pointer<float>(params), model.n_params()}, seed);
}

using OptionalView = std::optional<View>;
using Workspace = std::optional<Memory>;

/// Plans the request under the GIL, which guards the planner, and does the work without it.
std::size_t run_request(Planner& planner, const Request& request, OptionalView tape, Call call,
                        Workspace workspace) {
  call.tape = tape.value_or(View{});
  const std::size_t needed = planner.workspace_for(request, call);
  std::unique_ptr<std::byte[]> own;
  if (!workspace && call.device == cpu_device && needed > 0) {
    own.reset(new std::byte[needed]);
    platform::advise_huge_pages(own.get(), needed);
    workspace = Memory(own.get(), needed);
  }
  call.workspace = workspace.value_or(Memory());
  if (call.workspace.size() < needed) return needed;
  const SignalWatch signals;
  const ReleasedGil gil;
  run_planned(planner.model(), request, call);
  return 0;
}

std::size_t forward(Planner& planner, View x, Params params, View y, OptionalView tape, Call call,
                    Workspace workspace) {
  return run_request(planner, forward_request(x, params, y), tape, call, workspace);
}

std::size_t jvp(Planner& planner, View x, Params params, Direction direction, View tangent,
                OptionalView tape, Call call, Workspace workspace) {
  return run_request(planner, jvp_request(x, params, direction, tangent), tape, call, workspace);
}

std::size_t backward(Planner& planner, View x, Params params, View dy, OptionalView dx,
                     OptionalView tape, Call call, Workspace workspace) {
  const Request request{Operation::Backward, x, params, {}, dy, {}, dx};
  return run_request(planner, request, tape, call, workspace);
}

std::size_t double_backward(Planner& planner, View x, Params params, View dy, Direction direction,
                            OptionalView dx, OptionalView ddy, OptionalView tape, Call call,
                            Workspace workspace) {
  const Request request{Operation::DoubleBackward, x, params, direction, dy, ddy, dx};
  return run_request(planner, request, tape, call, workspace);
}

void bind_records(py::module_& module) {
  py::class_<Level>(module, "Level")
      .def_readonly("scale", &Level::scale)
      .def_readonly("resolution", &Level::resolution)
      .def_readonly("rows", &Level::rows)
      .def_readonly("offset", &Level::offset)
      .def_readonly("hashed", &Level::hashed)
      .def_readonly("n_features", &Level::n_features)
      .def_readonly("n_input_dims", &Level::n_input_dims);
  py::class_<Layer>(module, "Layer")
      .def_readonly("n_outputs", &Layer::n_outputs)
      .def_readonly("width", &Layer::width)
      .def_readonly("n_inputs", &Layer::n_inputs)
      .def_readonly("n_from_previous", &Layer::n_from_previous)
      .def_readonly("n_from_encoding", &Layer::n_from_encoding)
      .def_readonly("matrix_offset", &Layer::matrix_offset)
      .def_readonly("bias_offset", &Layer::bias_offset)
      .def_property_readonly("activation",
                             [](const Layer& self) { return facts_of(self.activation).name; })
      .def_readonly("activation_constant", &Layer::activation_constant);
  py::class_<TapeLayout>(module, "TapeLayout")
      .def_property_readonly("dtype", [](const TapeLayout& self) { return int(self.dtype); })
      .def_readonly("width", &TapeLayout::width);
}

}  // namespace

void bind_model(py::module_& module) {
  bind_signals();
  bind_records(module);
  const auto constant = [&](const char* name, auto value) {
    module.attr(name) = static_cast<int>(value);
  };
  constant("FLOAT16", DType::Float16);
  constant("BFLOAT16", DType::BFloat16);
  constant("FLOAT32", DType::Float32);
  constant("FLOAT64", DType::Float64);
  constant("CPU", cpu_device);

  py::class_<Model>(module, "Model")
      .def_property_readonly("n_input_dims", &Model::n_input_dims)
      .def_property_readonly("n_output_dims", &Model::n_output_dims)
      .def_property_readonly("n_params", &Model::n_params)
      .def_property_readonly("alignment",
                             [](const Model& model) { return model.encoding().alignment(); })
      .def_property_readonly("hyperparams", &Model::hyperparams)
      .def_property_readonly("encoding", [](const Model& model) { return Model(model.encoding()); })
      .def_property_readonly("levels", &Model::levels)
      .def_property_readonly("max_level", &Model::max_level)
      .def_property_readonly("layers", &Model::layers, py::return_value_policy::copy)
      .def("init_params", init_params, Interruptible())
      .def("with_max_level", &Model::with_max_level)
      .def("tape_layout", [](const Model& self, int input_dtype, Call call) {
        return self.tape_layout(DType(input_dtype), call);
      });

  py::class_<Planner>(module, "Planner")
      .def(py::init<Model>())
      .def("forward", forward)
      .def("jvp", jvp)
      .def("backward", backward)
      .def("double_backward", double_backward);
}

}  // namespace tinyenc::bindings
