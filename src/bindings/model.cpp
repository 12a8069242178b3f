// The one handle that every front end holds. An encoding is a model with no layers.
#include "tinyenc/model.h"

#include "api/origin.h"
#include "api/planned_call.h"
#include "bindings/arguments.h"
#include "bindings/bindings.h"
#include "core/features.h"
#include "core/network.h"
#include "platform/process.h"

namespace tinyenc::bindings {
namespace {

namespace py = pybind11;

const Network& network_of(const Model& model) { return ModelDescription::of(model).network; }

std::vector<std::int64_t> padding_features(const Model& model) {
  const EncodingDescription& encoding = EncodingDescription::of(model.encoding());
  std::vector<std::int64_t> found;
  for (std::int64_t i = 0;
       const FeatureRole role : roles_of_features(encoding.plan, encoding.n_output_dims)) {
    if (role == FeatureRole::Padding) found.push_back(i);
    ++i;
  }
  return found;
}

void init_params(const Model& model, Address params, std::uint64_t seed) {
  model.init_params({pointer<float>(params), model.n_params()}, seed);
}

using OptionalView = std::optional<View>;
using Workspace = std::optional<Memory>;

PlannedCall plan_call(const Model& model, py::handle record, Call call) {
  const auto view = [&](const char* name) { return field<OptionalView>(record, name); };
  call.tape = view("tape").value_or(View{});
  return {model,
          {Operation(field<int>(record, "operation")), field<View>(record, "x"),
           field<Params>(record, "params"), field<Direction>(record, "direction"),
           view("dy").value_or(View{}), view("y"), view("dx")},
          call};
}

/// It takes a copy, since another thread may move the plan while the GIL is released.
std::size_t run_copy(const PlannedCall plan, Workspace workspace) {
  const std::size_t needed = plan.workspace_size();
  std::byte small[16 << 10];
  std::unique_ptr<std::byte[]> large;
  if (!workspace && plan.device() == cpu_device) {
    if (needed > sizeof small) {
      large.reset(new std::byte[needed]);
      platform::advise_huge_pages(large.get(), needed);
    }
    workspace = Memory(large ? large.get() : small, needed);
  }
  if (workspace.value_or(Memory()).size() < needed) return needed;
  const SignalWatch signals;
  const ReleasedGil gil;
  plan.run(workspace.value_or(Memory()));
  return 0;
}

std::size_t run_at(PlannedCall& plan, Workspace workspace, std::int64_t n_points,
                   const py::tuple& addresses) {
  const auto at = [&](Py_ssize_t i) {
    return i < PyTuple_GET_SIZE(addresses.ptr())
               ? PyLong_AsVoidPtr(PyTuple_GET_ITEM(addresses.ptr(), i))
               : nullptr;
  };
  plan.move_to({n_points, at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7), at(8), at(9)});
  if (plan.device() == cpu_device) plan.advise_huge_pages();
  return run_copy(plan, workspace);
}

void bind_records(py::module_& module) {
  py::class_<Level>(module, "Level")
      .def_readonly("scale", &Level::scale)
      .def_readonly("resolution", &Level::resolution)
      .def_readonly("resolutions", &Level::resolutions)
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
      .def_readonly("gain_offset", &Layer::gain_offset)
      .def_property_readonly("activation",
                             [](const Layer& self) { return facts_of(self.activation).name; })
      .def_readonly("activation_constant", &Layer::activation_constant);
  py::class_<OutputUnit>(module, "OutputUnit")
      .def_readonly("scale", &OutputUnit::scale)
      .def_readonly("offset", &OutputUnit::offset);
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
  constant("FORWARD", Operation::Forward);
  constant("JVP", Operation::Jvp);
  constant("BACKWARD", Operation::Backward);
  constant("DOUBLE_BACKWARD", Operation::DoubleBackward);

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
      .def_property_readonly("output_units",
                             [](const Model& model) { return network_of(model).output_units; })
      .def_property_readonly("padding_features", padding_features)
      .def_property_readonly("n_added_features",
                             [](const Model& model) { return network_of(model).n_added_features; })
      .def("init_params", init_params, Interruptible())
      .def("with_max_level", &Model::with_max_level)
      .def_property_readonly("origin",
                             [](const Model& self) { return Callee(self).encoding.origin; })
      .def_property_readonly("is_from_origin",
                             [](const Model& self) { return Callee(self).encoding.is_from_origin; })
      .def("from_origin", from_origin)
      .def("tape_layout", [](const Model& self, int input_dtype, Call call) {
        return self.tape_layout(DType(input_dtype), call);
      });

  py::class_<PlannedCall>(module, "PlannedCall")
      .def(py::init(&plan_call))
      .def("run", run_copy)
      .def("run_at", run_at);
}

}  // namespace tinyenc::bindings
