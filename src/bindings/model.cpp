// The one handle that every front end holds. An encoding is a model with no layers.
#include "tinyenc/model.h"

#include "api/calls.h"
#include "bindings/arguments.h"
#include "bindings/bindings.h"
#include "config/family.h"

namespace tinyenc::bindings {
namespace {

namespace py = pybind11;
using ParamsTuple = std::tuple<Address, int, std::uint64_t>;
using OptionalView = std::optional<ViewTuple>;

Params params_of(const ParamsTuple& params, Address gradient = 0, bool accumulate = false) {
  const auto [address, dtype, size] = params;
  const GradientMode mode = accumulate ? GradientMode::Accumulate : GradientMode::Overwrite;
  return {pointer(address), static_cast<DType>(dtype), size, pointer(gradient),
          gradient ? mode : GradientMode::Ignore};
}

py::list levels_of(const Model& model) {
  py::list levels;
  for (const Level& level : model.levels()) {
    levels.append(py::make_tuple(level.scale, level.resolution, level.rows, level.offset,
                                 level.hashed, level.n_features, level.n_input_dims));
  }
  return levels;
}

py::list layers_of(const Model& model) {
  const std::vector<config::Choice> activations = config::activations();
  py::list layers;
  for (const Layer& layer : model.layers()) {
    layers.append(py::make_tuple(layer.n_outputs, layer.n_inputs, layer.matrix_offset,
                                 layer.bias_offset, activations[int(layer.activation)].name));
  }
  return layers;
}

void init_params(const Model& model, Address params, std::uint64_t seed) {
  model.init_params({pointer<float>(params), model.n_params()}, seed);
}

std::pair<int, std::int64_t> tape_layout(const Model& model, int dtype, const CallTuple& call) {
  const TapeLayout layout = model.tape_layout(static_cast<DType>(dtype), call_of(call));
  return {static_cast<int>(layout.dtype), layout.width};
}

/// Checks the request and allocates its workspace under the GIL, and does the work without it.
void run_request(const Model& model, const Request& request, const OptionalView& tape,
                 const CallTuple& options, py::handle allocate) {
  Call call = call_of(options);
  call.tape = view_of(tape).value_or(View{});
  py::tuple workspace;
  const SignalWatch signals;
  ReleasedGil gil(/*now=*/false);
  run(model, request, call, [&](std::size_t n_bytes) {
    if (n_bytes > 0) workspace = allocate(n_bytes);
    void* memory = n_bytes > 0 ? pointer(workspace[0].cast<Address>()) : nullptr;
    gil.release();
    return memory;
  });
}

void forward(const Model& model, const ViewTuple& x, const ParamsTuple& params, const ViewTuple& y,
             const OptionalView& tape, const CallTuple& call, py::handle allocate) {
  run_request(model, forward_request(view_of(x), params_of(params), view_of(y)), tape, call,
              allocate);
}

void jvp(const Model& model, const ViewTuple& x, const ParamsTuple& params,
         const OptionalView& x_direction, Address params_direction, const ViewTuple& tangent,
         const OptionalView& tape, const CallTuple& call, py::handle allocate) {
  const Direction direction{view_of(x_direction), pointer(params_direction)};
  run_request(model, jvp_request(view_of(x), params_of(params), direction, view_of(tangent)), tape,
              call, allocate);
}

void backward(const Model& model, const ViewTuple& x, const ParamsTuple& params,
              const ViewTuple& dy, const OptionalView& dx, Address dparams, bool accumulate,
              const OptionalView& tape, const CallTuple& call, py::handle allocate) {
  const Request request{.operation = Operation::Backward,
                        .x = view_of(x),
                        .params = params_of(params, dparams, accumulate),
                        .dy = view_of(dy),
                        .dx = view_of(dx)};
  run_request(model, request, tape, call, allocate);
}

void double_backward(const Model& model, const ViewTuple& x, const ParamsTuple& params,
                     const ViewTuple& dy, const OptionalView& x_direction, Address params_direction,
                     const OptionalView& dy_direction, const OptionalView& dx, Address dparams,
                     bool accumulate, const OptionalView& ddy, const OptionalView& tape,
                     const CallTuple& call, py::handle allocate) {
  const Request request{
      .operation = Operation::DoubleBackward,
      .x = view_of(x),
      .params = params_of(params, dparams, accumulate),
      .direction = {view_of(x_direction), pointer(params_direction), view_of(dy_direction)},
      .dy = view_of(dy),
      .y = view_of(ddy),
      .dx = view_of(dx)};
  run_request(model, request, tape, call, allocate);
}

}  // namespace

void bind_model(py::module_& module) {
  bind_signals();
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
      .def_property_readonly("levels", levels_of)
      .def_property_readonly("layers", layers_of)
      .def("init_params", init_params, Interruptible())
      .def("tape_layout", tape_layout)
      .def("forward", forward)
      .def("jvp", jvp)
      .def("backward", backward)
      .def("double_backward", double_backward);
}

}  // namespace tinyenc::bindings
