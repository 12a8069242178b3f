#include "checkpoint/drafts.h"

#include "api/checks.h"
#include "checkpoint/contents.h"
#include "checkpoint/levels.h"
#include "checkpoint/messages.h"

namespace tinyenc::checkpoint {
namespace {

std::string checked_metadata(std::string_view text) {
  try {
    return Json::object_in(text, max_metadata_depth).compact();
  } catch (const JsonError& error) {
    throw std::invalid_argument(std::string("metadata: ") + error.what());
  }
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

JsonWriter members_of(const ModuleView& module) {
  const Model& model = module.model;
  const Encoding& encoding = model.encoding();
  std::string network = "null";
  if (!model.layers().empty()) {
    JsonWriter stored;
    stored.add("config", header_in(model.hyperparams())["network"].compact());
    network = stored.add("n_output_dims", model.n_output_dims()).object();
  }
  JsonWriter members;
  members.add("n_input_dims", encoding.n_input_dims()).add("alignment", encoding.alignment());
  members.add("encoding", header_in(encoding.hyperparams()).compact());
  members.add("levels", describe_levels(encoding)).add("network", network);
  const std::string metadata = checked_metadata(module.metadata);
  if (model.max_level()) {
    members.add("max_level", spelt(*model.max_level()));
  } else if (!header_in(metadata)["tinyenc.torch"]["max_level"].is_null()) {
    members.add("max_level", "null");  // A reader would take the metadata's, as in an old file.
  }
  return members.add("metadata", metadata);
}

void check_name(const std::string& name) {
  const std::string objection = objection_to_name(name);
  if (!objection.empty()) throw std::invalid_argument(objection);
}

}  // namespace

Draft draft_of(const ModuleView& module) {
  check_params("params", module);
  JsonWriter members;
  members.add("kind", json_string("encoding")).add(members_of(module).inside());
  return {members.inside(), {{"params", module.params}}};
}

Draft draft_of(const std::map<std::string, ModuleView>& modules,
               const std::map<std::string, TensorView>& arrays, std::string_view metadata) {
  if (modules.empty() && arrays.empty()) refuse("field", "a module or an array", "none");
  if (modules.size() > max_modules) {
    refuse("field", "at most " + grouped(max_modules) + " modules", grouped(modules.size()));
  }
  for (const auto& [name, array] : arrays) check_name(name);
  Draft draft{"", arrays};
  JsonWriter described, members;
  for (const auto& [name, module] : modules) {
    check_name(name);
    const std::string tensor = name + ".params";
    check_params(tensor, module);
    if (arrays.contains(name) || !draft.tensors.emplace(tensor, module.params).second) {
      throw std::invalid_argument("field: an array has the name of the module " + in_quotes(name) +
                                  ", or of its parameters");
    }
    described.add(name, members_of(module).object());
  }
  members.add("kind", json_string("field")).add("modules", described.object());
  draft.members = members.add("metadata", checked_metadata(metadata)).inside();
  return draft;
}

Draft draft_of(Trainer& trainer, std::string_view metadata, const Call& call) {
  const Model& model = trainer.model();
  const void* const inference_params = trainer.data("inference_params", call);
  Draft draft = draft_of(
      {model, {Element::Float32, {model.n_params()}, inference_params}, std::string(metadata)});
  draft.call = {.device = trainer.options().device, .stream = call.stream};

  JsonWriter counters, sizes;
  for (const auto& [name, size] : trainer.state()) {
    if (name == "counters") {
      std::vector<std::uint32_t> values(size);
      trainer.read(name, std::as_writable_bytes(std::span(values)), {.stream = call.stream});
      for (const std::uint32_t value : values) counters.add(std::to_string(value));
    } else if (const void* data = trainer.data(name, call);
               data != inference_params || name != "params") {
      sizes.add(name, size);
      draft.tensors[std::string(training_prefix) + name] = {Element::Float32, {size}, data};
    }
  }
  const std::string text = trainer.config();
  const Json config = header_in(text);
  JsonWriter training;
  training.add("loss", config["loss"].compact()).add("optimizer", config["optimizer"].compact());
  training.add("dtype", json_string(name_of(trainer.options().network_dtype)));
  training.add("counters", counters.list()).add("arrays", sizes.object());
  draft.members = JsonWriter().add(draft.members).add("training", training.object()).inside();
  return draft;
}

}  // namespace tinyenc::checkpoint
