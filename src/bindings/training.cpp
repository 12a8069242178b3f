// The loss, the optimizer and the trainer.
#include "api/device_memory.h"
#include "api/loss.h"
#include "api/skip_notice.h"
#include "api/trainer_config.h"
#include "bindings/arguments.h"
#include "bindings/bindings.h"
#include "bindings/trainer_in_use.h"
#include "bindings/verdict.h"
#include "cuda/cuda_backend.h"
#include "cuda/launch/table_step.h"
#include "cuda/offline.h"
#include "tinyenc/trainer.h"

namespace tinyenc::bindings {

inline ParamsLayout params_layout_of(std::uint64_t size, std::vector<std::uint64_t> matrices,
                                     std::uint64_t n_before, std::uint64_t n_after) {
  return {size, std::move(matrices), n_before, n_after};
}

}  // namespace tinyenc::bindings

template <>
struct pybind11::detail::type_caster<tinyenc::ParamsLayout>
    : tinyenc::bindings::RecordCaster<tinyenc::bindings::params_layout_of> {};

namespace tinyenc::bindings {
namespace {

namespace py = pybind11;
using OptionalView = std::optional<View>;

/// Makes something from a config with a `Report`, and gives the verdict on it.
template <class Make>
auto built(std::string_view json, const char* path, bool strict, Make make) {
  config::Report report;
  auto made = make(config::parse_json(json, path), report);
  return std::pair(std::move(made), report.conclude(strict));
}

Verdict<Loss> build_loss(std::string_view json, bool strict) {
  return built(json, "loss", strict,
               [](auto config, auto& report) { return Loss(config, report); });
}

void evaluate_loss(const Loss& loss, View prediction, View target, const OptionalView& pdf,
                   View gradient, Address sums, const Call& call) {
  const LossOperands operands = loss.operands(prediction, target, pdf.value_or(View{}), gradient);
  with_training_backend(call, [&](TrainingBackend& backend) {
    Loss::evaluate(operands, pointer<float>(sums), backend);
  });
}

Verdict<Optimizer> build_optimizer(std::string_view json, const ParamsLayout& layout, bool strict) {
  return built(json, "optimizer", strict,
               [&](auto config, auto& report) { return Optimizer(config, layout, report); });
}

Verdict<Optimizer> with_changes(const Optimizer& optimizer, std::string_view json) {
  return built(json, "optimizer", /*strict=*/true,
               [&](auto changes, auto&) { return optimizer.with_changes(changes); });
}

/// What stays the same from one step of an optimizer to the next.
struct OptimizerState : SkipNotice {
  using SkipNotice::SkipNotice;
  std::vector<float*> arrays;
  OptimizerStep step = {};

  void point_at(const std::vector<Address>& state, Address counters, Address scratch,
                std::uint64_t n_checked) {
    arrays.resize(state.size());
    std::ranges::transform(state, arrays.begin(), pointer<float>);
    step = {nullptr,   nullptr,  arrays, pointer<std::uint32_t>(counters), pointer<float>(scratch),
            address(), n_checked};
  }
};

bool step_optimizer(const Optimizer& optimizer, Address params, Address gradient,
                    OptimizerState& state, float rate_factor, bool is_captured, const Call& call) {
  OptimizerStep step = state.step;
  step.params = pointer<float>(params);
  step.gradient = pointer<float>(gradient);
  step.rate_factor = rate_factor;
  step.is_captured = is_captured;
  with_training_backend(call, [&](TrainingBackend& backend) { optimizer.step(step, backend); });
  return state.has_stalled();
}

Verdict<Trainer> build_trainer(std::int64_t n_input_dims, std::int64_t n_output_dims,
                               std::string_view json, std::uint32_t seed, int device,
                               int network_dtype, bool strict) {
  Trainer trainer(n_input_dims, n_output_dims, json,
                  {seed, device, static_cast<DType>(network_dtype), strict});
  const std::vector<Diagnostic> warnings = trainer.warnings();
  return {std::move(trainer), warnings};
}

void step(Trainer& trainer, View x, View target, const OptionalView& pdf, Address loss,
          const Call& call) {
  const TrainerInUse use(trainer);
  trainer.step({x, target, pdf}, call, pointer<float>(loss));
}

void add_gradient(Trainer& trainer, View x, View target, const OptionalView& pdf, Address gradient,
                  Address loss, const Call& call) {
  const TrainerInUse use(trainer);
  trainer.add_gradient({x, target, pdf}, pointer<float>(gradient), pointer<float>(loss), call);
}

void apply_gradient(Trainer& trainer, Address gradient, Address loss, const Call& call) {
  const TrainerInUse use(trainer);
  trainer.apply_gradient(pointer<float>(gradient), pointer<float>(loss), call);
}

void predict(Trainer& trainer, View x, View y, const Call& call) {
  const TrainerInUse use(trainer);
  trainer.predict(x, y, call);
}

py::dict state_sizes_of(const Trainer& trainer) {
  py::dict sizes;
  for (const auto& [name, size] : trainer.state()) sizes[py::str(name)] = size;
  return sizes;
}

void read(Trainer& trainer, std::string_view name, Address values, std::size_t n_bytes,
          const Call& call) {
  trainer.read(name, {pointer<std::byte>(values), n_bytes}, call);
}

void write(Trainer& trainer, std::string_view name, Address values, std::size_t n_bytes,
           const Call& call) {
  const TrainerInUse use(trainer);
  trainer.write(name, {pointer<std::byte>(values), n_bytes}, call);
}

/// Floats on a GPU, for the losses that no one has read yet.
struct DeviceFloats {
  DeviceFloats(int device_, std::size_t count) : device(device_) {
    buffer.with_room_for(count * sizeof(float));
  }
  Address address() const { return reinterpret_cast<Address>(buffer.data()); }
  float at(std::size_t index) const {
    float value = 0;
    copy_bytes(&value, buffer.data() + index, sizeof value, {.device = device});
    wait_for({.device = device});
    return value;
  }

  int device;
  Buffer buffer{device};
};

/// Compiles the kernels of a step, apart from the model's, and returns their names.
py::list compile_training_kernels(const Loss& loss, const Optimizer& optimizer, int architecture) {
  cuda::CompilingLauncher launcher(architecture);
  cuda::CudaTraining backend(launcher);
  float* const never_read = pointer<float>(1 << 20);
  const View dense{never_read, DType::Float32, 256, 3}, strided{never_read, dense.dtype, 256, 3, 4};
  Loss::evaluate(loss.operands(dense, dense, {}, dense), never_read, backend);
  Loss::evaluate(loss.operands(dense, strided, dense, dense), never_read, backend);
  const std::vector<float*> state(optimizer.arrays().size(), never_read);
  optimizer.step(
      {never_read, never_read, state, pointer<std::uint32_t>(1 << 20), never_read, nullptr},
      backend);
  backend.round_params(never_read, never_read, 1);
  py::list names;
  for (const auto& [name, image] : launcher.compiled) names.append(name);
  return names;
}

/// Compiles the kernels that sort a batch, scatter to a model's tables and update them.
py::list compile_table_step(const Model& model, const Optimizer& optimizer, std::int64_t n_points,
                            int architecture) {
  cuda::CompilingLauncher launcher(architecture);
  float* const never_read = pointer<float>(1 << 20);
  Scratch scratch(never_read);
  std::vector<PostponedScatter> scatters;
  for (const TableLeaf& leaf : EncodingDescription::of(model.encoding()).plan.tables) {
    Operands operands{.x = {never_read, DType::Float32, n_points, model.n_input_dims()},
                      .x_direction = {}};
    operands.sorted_points =
        cuda::CudaBackend(launcher, false).sort_points(leaf, operands, scratch);
    const View dy{never_read, DType::Float32, n_points, leaf.width()};
    scatters.push_back(
        {&leaf, leaf.n_levels(), operands, dy, never_read + n_network_params(model)});
  }
  auto* const counts = pointer<std::uint32_t>(1 << 20);
  cuda::TableStep backend(launcher, scatters, counts, [&](std::size_t) { return never_read; });
  const std::vector<float*> state(optimizer.arrays().size(), never_read);
  OptimizerStep step{never_read, never_read, state, counts, never_read, nullptr};
  step.interleaves_moments = true;
  optimizer.step(step, backend);
  backend.copy_moments({never_read, never_read, 0, 1, true});
  py::list names;
  for (const auto& [name, image] : launcher.compiled) names.append(name);
  return names;
}

}  // namespace

void bind_training(py::module_& module) {
  module.attr("LOSS_SUMS") = Loss::n_sums;
  module.attr("OPTIMIZER_SCRATCH") = Optimizer::scratch_size;
  module.attr("STALL_MESSAGE") = SkipNotice::stall_message();
  module.attr("CAPTURED_SETTINGS_MESSAGE") = Optimizer::captured_settings_message;
  module.def("is_being_captured", is_being_captured);
  module.def("matrices_of", [](const Model& model) { return layout_of(model).matrices; });
  module.def("build_loss", build_loss);
  module.def("build_optimizer", build_optimizer);
  module.def("build_trainer", build_trainer, Interruptible());
  module.def("compile_training_kernels", compile_training_kernels);
  module.def("compile_table_step", compile_table_step);

  py::class_<Loss>(module, "Loss")
      .def_property_readonly("config", [](const Loss& loss) { return loss.canonical().json(); })
      .def_property_readonly(
          "name", [](const Loss& loss) { return loss.canonical().find("otype")->text(); })
      .def("objection_to", &Loss::objection_to)
      .def("evaluate", evaluate_loss, Interruptible());

  py::class_<OptimizerState>(module, "OptimizerState")
      .def(py::init<int>())
      .def("point_at", &OptimizerState::point_at)
      .def("has_stalled", [](OptimizerState& self) { return self.has_stalled(); });

  py::class_<OptimizerArray>(module, "OptimizerArray")
      .def_readonly("name", &OptimizerArray::name)
      .def_readonly("n_rows", &OptimizerArray::n_rows)
      .def_readonly("row_size", &OptimizerArray::row_size)
      .def_readonly("first_param", &OptimizerArray::first_param);

  py::class_<InferenceRange>(module, "InferenceRange")
      .def_readonly("array", &InferenceRange::array)
      .def_readonly("first_param", &InferenceRange::first_param)
      .def_readonly("size", &InferenceRange::size);

  py::class_<Optimizer>(module, "Optimizer")
      .def_property_readonly("config",
                             [](const Optimizer& self) { return self.canonical().json(); })
      .def_property_readonly("n_counters", &Optimizer::n_counters)
      .def_property_readonly("arrays", &Optimizer::arrays)
      .def_property_readonly("inference_ranges", &Optimizer::inference_ranges)
      .def_property_readonly("first_rate", &Optimizer::first_rate)
      .def_property_readonly("unshardable_otype", &Optimizer::unshardable_otype)
      .def("differs_only_in_rates", &Optimizer::differs_only_in_rates)
      .def("send_rates",
           [](const Optimizer& self, float factor, Address scratch, const Call& call) {
             self.send_rates(factor, pointer<float>(scratch), call);
           })
      .def("decayed",
           [](const Optimizer& self, const std::vector<std::uint32_t>& counters) {
             return self.decayed(counters).json();
           })
      .def("with_changes", with_changes)
      .def("step", step_optimizer, WithoutGil());

  py::class_<Trainer>(module, "Trainer")
      .def_property_readonly("model", [](const Trainer& self) { return self.model(); })
      .def_property_readonly("config", &Trainer::config)
      .def_property_readonly("state_sizes", state_sizes_of)
      .def(
          "hyperparams",
          [](const Trainer& self, const Call& call) { return self.hyperparams(call); },
          WithoutGil())
      .def("update_hyperparams",
           [](Trainer& self, std::string_view json, const Call& call) {
             const TrainerInUse use(self);
             return Verdict<bool>(true, self.update_hyperparams(json, call));
           })
      .def("check_progress", &Trainer::check_progress)
      .def("step", step, Interruptible())
      .def("add_gradient", add_gradient, Interruptible())
      .def("apply_gradient", apply_gradient, WithoutGil())
      .def("predict", predict, Interruptible())
      .def("read", read, WithoutGil())
      .def("write", write, WithoutGil());

  py::class_<DeviceFloats>(module, "DeviceFloats")
      .def(py::init<int, std::size_t>())
      .def_property_readonly("address", &DeviceFloats::address)
      .def("at", &DeviceFloats::at, WithoutGil());
}

}  // namespace tinyenc::bindings
