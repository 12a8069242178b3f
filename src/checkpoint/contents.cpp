#include "checkpoint/contents.h"

#include "api/trainer_config.h"
#include "checkpoint/description.h"
#include "checkpoint/levels.h"
#include "checkpoint/messages.h"
#include "checkpoint/rounded_tables.h"
#include "config/factory.h"
#include "cpu/interruption.h"

namespace tinyenc::checkpoint {
namespace {

constexpr std::size_t max_name_bytes = 1024;
constexpr std::size_t max_names_listed = 40;

Model with_stored_max_level(const Model& model, const Value& description) try {
  const Value* const own = description.find("max_level");
  const Value ratio = own ? *own : max_level_in_metadata(description["metadata"]);
  return ratio.is(Value::Type::Number) ? model.with_max_level(ratio.number()) : model;
} catch (const std::invalid_argument& error) {
  reject(error.what());
}

void require_element(const Safetensors& file, const std::string& name, Element element) {
  const std::string& code = file.entries().at(name).code;
  const std::string expected(facts_of(element).code);
  if (code != expected) reject(shown(name) + ": expected " + expected + ", got " + in_quotes(code));
}

StoredModel model_in(const Value& description, const std::string& name) {
  const std::int64_t n_inputs = *description["n_input_dims"].whole_number();
  const Encoding computed(n_inputs, description["encoding"].json(),
                          {.alignment = std::int64_t(*description["alignment"].whole_number())});
  std::string warning;
  Model model(with_stored_levels(computed, description["levels"], warning));
  if (const Value& network = description["network"]; !network.is(Value::Type::Null)) {
    // A key that is unknown here might change what the values mean.
    config::canonicalize("network", network["config"], /*strict=*/true, "network");
    Value whole = Value::Type::Object;
    whole.add("encoding", Value::verbatim(model.hyperparams())).add("network", network["config"]);
    model = Model(n_inputs, *network["n_output_dims"].whole_number(), whole.json());
  }
  model = with_stored_max_level(model, description);
  if (!name.empty() && !warning.empty()) warning = name + ": " + warning;
  return {name,
          name.empty() ? "params" : name + ".params",
          std::move(model),
          description["metadata"].text(),
          std::move(warning),
          description.find("table_bits") != nullptr};
}

/// Adds the tensors that hold a model's parameters.
void add_shapes(const StoredModel& stored, Shapes& shapes) {
  shapes[stored.tensor] = {stored.model.n_params()};
  if (!stored.has_rounded_tables) return;
  for (const auto& [name, tensor] : rounded_tensors(stored.model, stored.tensor)) {
    shapes[name] = tensor.shape;
  }
}

/// Checks the type of every tensor, whose shape has been checked.
std::map<std::string, Loaded> loaded_tensors(const Safetensors& file,
                                             const std::vector<StoredModel>& models) {
  std::map<std::string, Loaded> tensors;
  for (const auto& [name, entry] : file.entries()) {
    tensors[name] = {file.element_of(name, /*must_be_real=*/false), entry.shape};
  }
  for (const StoredModel& stored : models) {
    if (!stored.has_rounded_tables) {
      file.element_of(stored.tensor, /*must_be_real=*/true);
      continue;
    }
    for (const auto& [name, expected] : rounded_tensors(stored.model, stored.tensor)) {
      require_element(file, name, expected.element);
      tensors.erase(name);
    }
    tensors[stored.tensor] = {Element::Float32, {stored.model.n_params()}};
  }
  return tensors;
}

StoredTraining training_in(const Value& json) {
  StoredTraining training{json["loss"].json(), json["optimizer"].json()};
  for (const DType dtype : {DType::Float16, DType::BFloat16, DType::Float32}) {
    if (json["dtype"].text() == name_of(dtype)) training.dtype = dtype;
  }
  for (const Value& counter : json["counters"].items()) {
    training.counters.push_back(*counter.whole_number());
  }
  const Value& arrays = json["arrays"];
  for (std::size_t i = 0; const Value& size : arrays.items()) {
    training.arrays[arrays.keys()[i++]] = *size.whole_number();
  }
  return training;
}

/// This needs no trainer, so a small file cannot make one allocate what its config claims.
void check_training(const Container& container, const Model& model, const StoredTraining& stored) {
  if (model.layers().empty()) reject("header.training: a trainer's file must have a network");
  const Optimizer optimizer = TrainerConfig::read(model.n_input_dims(), model.n_output_dims(),
                                                  stored.config_for(model), /*strict=*/false)
                                  .optimizer;
  StateSizes expected = {{"params", model.n_params()}}, found = stored.arrays;
  for (const OptimizerArray& array : optimizer.arrays()) {
    expected[array.name] = array.n_rows * array.row_size;
  }
  found.emplace("params", model.n_params());
  check_state(expected, found);
  check_state({{"counters", optimizer.n_counters()}}, {{"counters", stored.counters.size()}});
  for (const auto& [name, entry] : container.tensors().entries()) {
    require_element(container.tensors(), name, Element::Float32);
  }
}

Contents model_contents(const Container& container, bool for_training) {
  Contents contents{.models = {model_in(container.description(), "")}};
  const Model& model = contents.models[0].model;
  Shapes shapes;
  add_shapes(contents.models[0], shapes);
  if (const Value& training = container.description()["training"];
      training.is(Value::Type::Object)) {
    contents.training = training_in(training);
    for (const auto& [name, size] : contents.training->arrays) {
      shapes[std::string(training_prefix) + name] = {size};
    }
  }
  container.require(shapes);
  if (for_training && contents.training) check_training(container, model, *contents.training);
  return contents;
}

Contents field_contents(const Container& container) {
  const auto check_name = [](const std::string& name) {
    const std::string objection = objection_to_name(name);
    if (!objection.empty()) reject(objection);
  };
  Contents contents{.is_field = true};
  Shapes shapes;
  const Value& modules = container.description()["modules"];
  for (std::size_t i = 0; const std::string& name : modules.keys()) {
    const Value& module = modules.items()[i++];
    check_name(name);
    if (contents.models.size() == max_modules) {
      reject("the field has more than " + grouped(max_modules) + " modules, which is the limit");
    }
    cpu::interruption_point(1000 * module.n_values());
    try {
      contents.models.push_back(model_in(module, name));
    } catch (const ConfigError& error) {
      reject("the config of " + in_quotes(name) + " is not valid: " + error.what());
    } catch (const CheckpointError& error) {
      reject(shown(name) + ": " + error.what());
    }
    add_shapes(contents.models.back(), shapes);
  }
  container.require(shapes, /*allows_others=*/true);
  for (const auto& [name, entry] : container.tensors().entries()) {
    if (shapes.contains(name)) continue;
    check_name(name);
    if (shapes.contains(name + ".params")) reject(in_quotes(name) + " names a module and an array");
  }
  return contents;
}

Contents unverified_contents(const Container& container, bool for_training) {
  const std::string kind = kind_of(container.description());
  if (kind != "encoding" && kind != "field") {
    reject("expected a file that holds an encoding, a model or a field, got the kind " +
           in_quotes(kind));
  }
  check_members(container.description(), kind);
  try {
    Contents contents =
        kind == "field" ? field_contents(container) : model_contents(container, for_training);
    contents.tensors = loaded_tensors(container.tensors(), contents.models);
    return contents;
  } catch (const ConfigError& error) {
    reject(std::string("the config in the file is not valid: ") + error.what());
  }
}

}  // namespace

std::string StoredTraining::config_for(const Model& model) const {
  Value whole = config::parse_json(model.hyperparams(), "");
  return whole.add("loss", Value::verbatim(loss))
      .add("optimizer", Value::verbatim(optimizer))
      .json();
}

const StoredModel& Contents::choose(std::optional<std::string_view> key) const {
  if (!is_field) {
    if (!key || key == "params") return models[0];
    reject("key: " + in_quotes(*key) + " was given, but the file has one model, and no field");
  }
  if (models.empty()) reject("the file has a field of arrays alone, with no module");
  std::vector<const StoredModel*> matches;
  const std::string end = '.' + std::string(key.value_or(""));
  for (const StoredModel& stored : models) {
    if (stored.name == key) return stored;
    if (!key || stored.name.ends_with(end) || ('.' + stored.tensor).ends_with(end)) {
      matches.push_back(&stored);
    }
  }
  if (matches.size() == 1) return *matches[0];

  std::string message = matches.empty() ? "no module named " + in_quotes(*key) : "several modules";
  if (matches.empty()) {
    for (const StoredModel& stored : models) matches.push_back(&stored);
  }
  message = "the file has " + message + "; choose with key= from";
  for (std::size_t i = 0; i < matches.size() && i < max_names_listed; ++i) {
    const Model& model = matches[i]->model;
    message += "\n  " + shown(matches[i]->name) + ": " + grouped(model.n_input_dims()) + " -> " +
               grouped(model.n_output_dims()) + ", " + grouped(model.n_params()) + " parameters";
  }
  if (matches.size() > max_names_listed) {
    message += "\n  and " + grouped(matches.size() - max_names_listed) + " more";
  }
  reject(message);
}

void Contents::require_field() const {
  if (!is_field) reject("the file has one model, and no field; load_model reads it");
}

void Contents::read(const Container& container, std::map<std::string, std::byte*> into) const {
  std::map<const StoredModel*, RoundedTables> rounded;
  for (const StoredModel& stored : models) {
    if (!stored.has_rounded_tables || !into.contains(stored.tensor)) continue;
    RoundedTables& tables = rounded.emplace(&stored, stored.model).first->second;
    into[stored.tensor + codes_suffix] = reinterpret_cast<std::byte*>(tables.codes.data());
    into[stored.tensor + scales_suffix] = reinterpret_cast<std::byte*>(tables.scales.data());
  }
  container.read(into);
  for (const auto& [stored, tables] : rounded) {
    restore_tables(stored->model, stored->tensor, tables,
                   reinterpret_cast<float*>(into.at(stored->tensor)));
  }
}

Contents contents_of(const Container& container, bool for_training) {
  try {
    return unverified_contents(container, for_training);
  } catch (const CheckpointError&) {
    // Damage shows first as nonsense in the header. The checksum names the true cause.
    container.verify();
    throw;
  }
}

std::string verified_metadata(const Container& container) {
  container.verify();
  kind_of(container.description());
  return container.description()["metadata"].text();
}

Value max_level_in_metadata(const Value& metadata) try {
  config::JsonRules rules = header_rules;
  rules.is_verbatim = [](std::size_t depth, const std::string& key) {
    return depth > 0 && key != "tinyenc.torch";
  };
  return config::parse_json(metadata.text(), "", rules)["tinyenc.torch"]["max_level"];
} catch (const ConfigError&) {
  return {};  // It has a key twice, so Python did not write it.
}

void check_state(const StateSizes& expected, const StateSizes& found) {
  const auto size_in = [](const StateSizes& sizes, const std::string& name, const char* missing) {
    return sizes.contains(name) ? grouped(sizes.at(name)) : missing;
  };
  for (const StateSizes* sizes : {&expected, &found}) {
    for (const auto& [name, size] : *sizes) {
      if (size_in(expected, name, "") == size_in(found, name, "")) continue;
      reject("the state disagrees with the config: expected " + size_in(expected, name, "no") +
             " values of " + shown(name) + ", got " + size_in(found, name, "none"));
    }
  }
}

std::string objection_to_name(std::string_view name) {
  bool is_text = true;
  for (std::string_view rest = name; is_text && !rest.empty();) {
    is_text = character_size(rest) > 0 && !starts_with_control(rest);
    rest.remove_prefix(character_size(rest));
  }
  if (name == "__metadata__") return "field: safetensors reserves the name '__metadata__'";
  if (is_text && !name.empty() && name.size() <= max_name_bytes) return "";
  return "field: expected a name of 1 to " + grouped(max_name_bytes) +
         " bytes of printable text, got " + in_quotes(name);
}

}  // namespace tinyenc::checkpoint
