#include "api/trainer_config.h"

#include "config/factory.h"
#include "config/training.h"

namespace tinyenc {

using config::Value;

ParamsLayout layout_of(const Model& model) {
  ParamsLayout layout{model.n_params()};
  std::uint64_t n_biases = 0, n_gains = 0;
  for (const Layer& layer : model.layers()) {
    layout.matrices.push_back(layer.n_outputs * layer.n_inputs);
    if (layer.bias_offset) n_biases += layer.n_outputs;
    if (layer.gain_offset) n_gains += layer.n_outputs;
  }
  if (n_biases > 0) layout.matrices.push_back(n_biases);
  if (n_gains > 0) layout.matrices.push_back(n_gains);
  return layout;
}

TrainerConfig TrainerConfig::read(std::int64_t n_input_dims, std::int64_t n_output_dims,
                                  std::string_view json, bool strict) {
  const Value whole = config::parse_json(json, "");
  config::Report report;
  std::optional<Model> model;
  try {
    model = config::build_model(n_input_dims, n_output_dims, whole, /*strict=*/false);
    report.diagnostics = model->warnings();
  } catch (const ConfigError& error) {
    if (!whole.is(Value::Type::Object)) throw;
    report.diagnostics = error.diagnostics();
  }
  const auto section = [&](const char* key, const char* otype) {
    if (const Value* given = whole.find(key)) return *given;
    report.diagnostics.push_back(
        {Severity::Warning, key,
         std::string("this section is missing, so it is ") + otype + ", as in tiny-cuda-nn"});
    return Value(Value::Type::Object);
  };
  Loss loss(section("loss", "RelativeL2"), report);
  if (const std::string objection = loss.objection_to(n_output_dims); !objection.empty()) {
    report.diagnostics.push_back({Severity::Error, "loss.otype", objection});
  }
  Optimizer optimizer(section("optimizer", "Adam"),
                      model ? std::optional(layout_of(*model)) : std::nullopt, report);
  std::vector<Diagnostic> warnings = report.conclude(strict);
  return {std::move(*model), std::move(loss), std::move(optimizer), std::move(warnings)};
}

Optimizer TrainerConfig::optimizer_after(std::string_view json) const {
  const Value changes = config::parse_json(json, "");
  config::Report report;
  config::Reader reader(changes, "", report);
  for (const char* key : {"otype", "loss", "optimizer"}) reader.ignore(key);
  reader.warn_of_unread_keys("an update of a trainer");
  if (const Value* otype = changes.find("otype"); otype && otype->text() != "Trainer") {
    reader.expected("otype", "\"Trainer\", or no such key", otype->summary());
  }
  if (const Value* given = changes.find("loss")) {
    const Loss other(config::with_changes(loss.canonical(), *given), report);
    if (report.diagnostics.empty() && other.kind() != loss.kind()) {
      report.diagnostics.push_back(
          {Severity::Error, "loss.otype",
           "this cannot change; make a new trainer, and give it the parameters"});
    }
  }
  report.conclude(/*strict=*/true);
  const Value* given = changes.find("optimizer");
  return given ? optimizer.with_changes(*given) : optimizer;
}

std::string TrainerConfig::json_with(const Value& optimizer_config) const {
  Value whole = Value::Type::Object;
  whole.add("otype", "Trainer").add("optimizer", optimizer_config).add("loss", loss.canonical());
  return whole.json();
}

}  // namespace tinyenc
