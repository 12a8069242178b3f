#include "checkpoint/drafts.h"

#include "api/checks.h"
#include "checkpoint/contents.h"
#include "checkpoint/levels.h"
#include "checkpoint/messages.h"
#include "checkpoint/rounded_tables.h"

namespace tinyenc::checkpoint {
namespace {

using Type = Value::Type;

Value checked_metadata(std::string_view text) try {
  const Value metadata =
      config::parse_json(text, "",
                         {.is_lenient = false,
                          .max_depth = max_metadata_depth,
                          .is_verbatim = [](std::size_t, const std::string&) { return true; }});
  if (!metadata.is(Type::Object)) refuse("metadata", "a JSON object", metadata.summary());
  return metadata;
} catch (const ConfigError& error) {
  throw std::invalid_argument(std::string("metadata: expected a JSON object: ") + error.what());
}

/// As Python spells a shape.
std::string as_tuple(std::span<const std::uint64_t> shape) {
  std::string sizes;
  for (const std::uint64_t size : shape) {
    sizes += (sizes.empty() ? "" : ", ") + std::to_string(size);
  }
  return '(' + sizes + (shape.size() == 1 ? ",)" : ")");
}

void check_params(const std::string& tensor, const ModuleView& module) {
  const auto& [element, shape, data] = module.params;
  if (!is_real(element)) {
    refuse(shown(tensor).c_str(), "floating-point values", std::string(facts_of(element).name));
  }
  if (const std::vector<std::uint64_t> flat = {module.model.n_params()}; shape != flat) {
    refuse(shown(tensor).c_str(), "the shape " + as_tuple(flat), as_tuple(shape));
  }
}

bool has_rounded_tables(const ModuleView& module) {
  return module.rounds_tables && module.model.encoding().n_params() > 0;
}

std::map<std::string, TensorView> tensors_of(const ModuleView& module, const std::string& tensor,
                                             Owners& owners) {
  check_params(tensor, module);
  if (!has_rounded_tables(module)) return {{tensor, module.params}};
  return rounded_tensors(module.model, tensor, module.params, owners);
}

/// Adds the members that describe a module to those that are there.
Value members_of(const ModuleView& module, Value members = Type::Object) {
  const Model& model = module.model;
  const Encoding& encoding = model.encoding();
  Value network;
  if (!model.layers().empty()) {
    network = Value(Type::Object).add("config", header_in(model.hyperparams())["network"]);
    network.add("n_output_dims", model.n_output_dims());
  }
  members.add("n_input_dims", encoding.n_input_dims()).add("alignment", encoding.alignment());
  members.add("encoding", header_in(encoding.hyperparams()));
  members.add("levels", describe_levels(encoding)).add("network", network);
  const Value metadata = checked_metadata(module.metadata);
  if (model.max_level()) {
    members.add("max_level", Value::exactly(*model.max_level()));
  } else if (!max_level_in_metadata(metadata).is(Type::Null)) {
    members.add("max_level", {});  // A reader would take the metadata's, as in an old file.
  }
  if (has_rounded_tables(module)) members.add("table_bits", 8);
  return members.add("metadata", metadata);
}

/// Describes a file that has one module, with no tensors yet.
Draft description_of(const ModuleView& module) {
  return {members_of(module, Value(Type::Object).add("kind", "encoding")), {}};
}

void check_name(const std::string& name) {
  const std::string objection = objection_to_name(name);
  if (!objection.empty()) throw std::invalid_argument(objection);
}

}  // namespace

Draft draft_of(const ModuleView& module) {
  Draft draft = description_of(module);
  draft.tensors = tensors_of(module, "params", draft.owners);
  return draft;
}

std::uint64_t file_size(const ModuleView& module) {
  Draft draft = description_of(module);
  draft.tensors = {{"params", module.params}};
  if (has_rounded_tables(module)) draft.tensors = rounded_tensors(module.model, "params");
  return file_size(draft);
}

Draft draft_of(const std::map<std::string, ModuleView>& modules,
               const std::map<std::string, TensorView>& arrays, std::string_view metadata) {
  if (modules.empty() && arrays.empty()) refuse("field", "a module or an array", "none");
  if (modules.size() > max_modules) {
    refuse("field", "at most " + grouped(max_modules) + " modules", grouped(modules.size()));
  }
  for (const auto& [name, array] : arrays) check_name(name);
  Draft draft{Type::Object, arrays};
  Value described = Type::Object;
  for (const auto& [name, module] : modules) {
    check_name(name);
    auto tensors = tensors_of(module, name + ".params", draft.owners);
    draft.tensors.merge(tensors);  // This leaves behind those whose names are taken.
    if (arrays.contains(name) || !tensors.empty()) {
      throw std::invalid_argument("field: an array has the name of the module " + in_quotes(name) +
                                  ", or of its parameters");
    }
    described.add(name, members_of(module));
  }
  draft.members.add("kind", "field").add("modules", std::move(described));
  draft.members.add("metadata", checked_metadata(metadata));
  return draft;
}

Draft draft_of(Trainer& trainer, std::string_view metadata, const Call& call) {
  const Model& model = trainer.model();
  const void* const inference_params = trainer.data("inference_params", call);
  Draft draft = draft_of(
      {model, {Element::Float32, {model.n_params()}, inference_params}, std::string(metadata)});
  draft.call = {.device = trainer.options().device, .stream = call.stream};

  Value counters = Type::Array, sizes = Type::Object;
  for (const auto& [name, size] : trainer.state()) {
    if (name == "counters") {
      std::vector<std::uint32_t> values(size);
      trainer.read(name, std::as_writable_bytes(std::span(values)), {.stream = call.stream});
      for (const std::uint32_t value : values) counters.push(std::uint64_t{value});
    } else if (name != "params" || trainer.data(name, call) != inference_params) {
      sizes.add(name, std::uint64_t{size});
      const std::string tensor = std::string(training_prefix) + name;
      draft.tensors[tensor] = {Element::Float32, {size}, nullptr};
      draft.readers[tensor] = [&trainer, array = name, stream = call.stream](auto offset,
                                                                             auto piece) {
        trainer.read_part(array, offset / sizeof(float), piece, {.stream = stream});
      };
    }
  }
  const Value config = header_in(trainer.config());
  Value training = Type::Object;
  training.add("loss", config["loss"]).add("optimizer", config["optimizer"]);
  training.add("dtype", std::string(name_of(trainer.options().network_dtype)));
  draft.members.add("training", training.add("counters", counters).add("arrays", sizes));
  return draft;
}

}  // namespace tinyenc::checkpoint
