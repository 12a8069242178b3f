#include "api/trainer_config.h"

#include "config/model.h"

namespace tinyenc {
namespace {

using config::Value;

/// All the biases count as one more matrix.
ParamsLayout layout_of(const Model& model) {
  ParamsLayout layout{model.n_params()};
  std::uint64_t n_biases = 0;
  for (const Layer& layer : model.layers()) {
    layout.matrices.push_back(layer.n_outputs * layer.n_inputs);
    if (layer.bias_offset) n_biases += layer.n_outputs;
  }
  if (n_biases > 0) layout.matrices.push_back(n_biases);
  return layout;
}

}  // namespace

TrainerConfig TrainerConfig::read(std::int64_t n_input_dims, std::int64_t n_output_dims,
                                  std::string_view json, bool strict) {
  const Value whole = config::parse_json(json, "");
  config::Report report;
  std::optional<Model> model;
  try {
    model = ModelDescription::wrap(
        config::describe_model(n_input_dims, n_output_dims, whole, /*strict=*/false));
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

std::vector<Diagnostic> TrainerConfig::update(std::string_view json, bool strict) {
  const Value changes = config::parse_json(json, "");
  config::Report report;
  config::Reader reader(changes, "", report);
  // A loss has no key but its otype, which an update never changes.
  for (const char* key : {"otype", "loss", "optimizer"}) reader.ignore(key);
  reader.warn_of_unread_keys("an update of a trainer");
  const Value* given = changes.find("optimizer");
  Optimizer changed = given ? optimizer.with_changes(*given, report) : optimizer;
  std::vector<Diagnostic> update_warnings = report.conclude(strict);
  optimizer = std::move(changed);
  return update_warnings;
}

std::string TrainerConfig::json_with(const Value& optimizer_config) const {
  Value whole = Value::Type::Object;
  whole.add("otype", "Trainer").add("optimizer", optimizer_config).add("loss", loss.canonical());
  return whole.json();
}

}  // namespace tinyenc
