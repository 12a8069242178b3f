#include "tinyenc/encoding.h"

#include "api/initial_values.h"
#include "bindings/arguments.h"
#include "bindings/bindings.h"
#include "core/plan.h"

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

py::list levels_of(const Encoding& encoding) {
  py::list levels;
  for (const Level& level : encoding.levels()) {
    levels.append(py::make_tuple(level.scale, level.resolution, level.rows, level.offset,
                                 level.hashed, level.n_features, level.n_input_dims));
  }
  return levels;
}

void init_params(const Encoding& encoding, Address params, std::uint64_t seed,
                 std::uint64_t first_draw) {
  encoding.init_params({pointer<float>(params), encoding.n_params()}, seed, first_draw);
}

std::size_t workspace_size(const Encoding& encoding, int operation, std::int64_t n_points,
                           int dtype, bool wants_dparams, const CallTuple& call) {
  return encoding.workspace_size(
      static_cast<Operation>(operation), n_points, static_cast<DType>(dtype),
      wants_dparams ? GradientMode::Overwrite : GradientMode::Ignore, call_of(call));
}

void forward(const Encoding& encoding, const ViewTuple& x, const ParamsTuple& params,
             const ViewTuple& y, const CallTuple& call) {
  encoding.forward(view_of(x), params_of(params), view_of(y), call_of(call));
}

void jvp(const Encoding& encoding, const ViewTuple& x, const ParamsTuple& params,
         const OptionalView& x_direction, Address params_direction, const ViewTuple& tangent,
         const CallTuple& call) {
  encoding.jvp(view_of(x), params_of(params), {view_of(x_direction), pointer(params_direction)},
               view_of(tangent), call_of(call));
}

void backward(const Encoding& encoding, const ViewTuple& x, const ParamsTuple& params,
              const ViewTuple& dy, const OptionalView& dx, Address dparams, bool accumulate,
              const CallTuple& call) {
  encoding.backward(view_of(x), params_of(params, dparams, accumulate), view_of(dy), view_of(dx),
                    call_of(call));
}

void double_backward(const Encoding& encoding, const ViewTuple& x, const ParamsTuple& params,
                     const ViewTuple& dy, const OptionalView& x_direction, Address params_direction,
                     const OptionalView& dx, Address dparams, bool accumulate,
                     const OptionalView& ddy, const CallTuple& call) {
  encoding.double_backward(view_of(x), params_of(params, dparams, accumulate), view_of(dy),
                           {view_of(x_direction), pointer(params_direction)}, view_of(dx),
                           view_of(ddy), call_of(call));
}

}  // namespace

void bind_encoding(py::module_& module) {
  const auto constant = [&](const char* name, auto value) {
    module.attr(name) = static_cast<int>(value);
  };
  constant("FLOAT16", DType::Float16);
  constant("BFLOAT16", DType::BFloat16);
  constant("FLOAT32", DType::Float32);
  constant("FLOAT64", DType::Float64);
  constant("FORWARD", Operation::Forward);
  constant("JVP", Operation::Jvp);
  constant("BACKWARD", Operation::Backward);
  constant("DOUBLE_BACKWARD", Operation::DoubleBackward);
  constant("CPU", cpu_device);

  py::class_<Encoding>(module, "Encoding")
      .def_property_readonly("n_input_dims", &Encoding::n_input_dims)
      .def_property_readonly("n_output_dims", &Encoding::n_output_dims)
      .def_property_readonly("n_params", &Encoding::n_params)
      .def_property_readonly("alignment", &Encoding::alignment)
      .def_property_readonly("hyperparams", &Encoding::hyperparams)
      .def_property_readonly("levels", levels_of)
      .def_property_readonly("has_reductions",
                             [](const Encoding& encoding) {
                               return !Description::of(encoding).plan.reductions.empty();
                             })
      .def("init_params", init_params, WithoutGil())
      .def("workspace_size", workspace_size)
      .def("forward", forward, WithoutGil())
      .def("jvp", jvp, WithoutGil())
      .def("backward", backward, WithoutGil())
      .def("double_backward", double_backward, WithoutGil());

  module.def(
      "random_floats",
      [](Address values, std::size_t count, std::uint64_t seed, std::uint64_t first_draw) {
        random_floats({pointer<float>(values), count}, seed, first_draw);
      },
      WithoutGil());
}

}  // namespace tinyenc::bindings
