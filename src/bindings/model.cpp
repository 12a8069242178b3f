// The one handle that every front end holds. An encoding is a model with no layers.
#include "tinyenc/model.h"

#include <algorithm>

#include "api/origin.h"
#include "bindings/bindings.h"
#include "bindings/calls.h"
#include "core/features.h"
#include "core/network.h"

namespace tinyenc::bindings {
namespace {

namespace py = pybind11;
using namespace py::literals;

std::vector<std::int64_t> padding_features(const Model& model) {
  const EncodingDescription& encoding = EncodingDescription::of(model);
  std::vector<std::int64_t> found;
  for (std::int64_t i = 0;
       const FeatureRole role : roles_of_features(encoding.plan, encoding.n_output_dims)) {
    if (role == FeatureRole::Padding) found.push_back(i);
    ++i;
  }
  return found;
}

py::list levels_of(const Model& model) {
  py::list levels;
  for (const Level& level : model.levels()) {
    py::object resolution = level.resolution ? py::cast(level.resolution) : py::none();
    if (std::ranges::count(level.resolutions, level.resolution) < std::ssize(level.resolutions)) {
      resolution = py::tuple(py::cast(level.resolutions));
    }
    levels.append(py::dict("scale"_a = level.scale, "resolution"_a = resolution,
                           "rows"_a = level.rows, "offset"_a = level.offset,
                           "hashed"_a = level.hashed, "n_features"_a = level.n_features,
                           "n_input_dims"_a = level.n_input_dims));
  }
  return levels;
}

void init_params(const Model& model, Address params, std::uint64_t seed) {
  model.init_params({pointer<float>(params), model.n_params()}, seed);
}

void bind_records(py::module_& module) {
  py::class_<Layer>(module, "LayerLayout")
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
      .def_property_readonly("levels", levels_of)
      .def_property_readonly("max_level", &Model::max_level)
      .def_property_readonly("layers", &Model::layers, py::return_value_policy::copy)
      .def_property_readonly(
          "output_units",
          [](const Model& model) { return NetworkDescription::of(model).output_units; })
      .def_property_readonly("padding_features", padding_features)
      .def_property_readonly(
          "n_added_features",
          [](const Model& model) { return NetworkDescription::of(model).n_added_features; })
      .def("init_params", init_params, Interruptible())
      .def("with_max_level", &Model::with_max_level)
      .def_property_readonly("origin",
                             [](const Model& self) { return EncodingDescription::of(self).origin; })
      .def_property_readonly(
          "is_from_origin",
          [](const Model& self) { return EncodingDescription::of(self).is_from_origin; })
      .def("from_origin", from_origin)
      .def("tape_layout", [](const Model& self, int input_dtype, Call call) {
        return self.tape_layout(DType(input_dtype), call);
      });

  module.def("run", run_request);
  module.def("bind_to_tensors", bind_to_tensors);
}

}  // namespace tinyenc::bindings
