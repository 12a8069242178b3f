#include "tinyenc/checkpoint.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "api/checks.h"
#include "checkpoint/contents.h"
#include "checkpoint/drafts.h"
#include "checkpoint/formats.h"
#include "checkpoint/messages.h"
#include "core/log.h"
#include "files/replacement.h"
#include "platform/environment.h"

namespace tinyenc {
namespace {

namespace fs = std::filesystem;
using namespace checkpoint;

TensorView view_of(const std::string& name, const Array& array) {
  if (n_bytes_of(array.element, array.shape) != array.bytes.size()) {
    refuse(shown(name).c_str(),
           "the bytes of " + shown(array.shape) + " " + std::string(facts_of(array.element).name),
           grouped(array.bytes.size()));
  }
  return {array.element, array.shape, array.bytes.data()};
}

float from_half(std::uint16_t bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  float magnitude = std::ldexp(float(fraction + (exponent > 0) * 1024), std::max(exponent, 1) - 25);
  if (exponent == 31) magnitude = fraction == 0 ? INFINITY : NAN;
  return bits >> 15 ? -magnitude : magnitude;
}

float from_bfloat(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

template <class Stored>
std::vector<float> converted(
    std::span<const std::byte> bytes,
    float (*convert)(Stored) = [](Stored value) { return static_cast<float>(value); }) {
  std::vector<float> values(bytes.size() / sizeof(Stored));
  for (std::size_t i = 0; i < values.size(); ++i) {
    Stored value;
    std::memcpy(&value, &bytes[i * sizeof value], sizeof value);
    values[i] = convert(value);
  }
  return values;
}

void replace_with(const fs::path& path, const Draft& draft) {
  check_suffix(path, ".safetensors");
  files::Replacement replacement({path});
  files::writing(path, [&] { write(replacement.temporary(), draft); });
  replacement.commit();
}

/// Opens a file for `read`, and starts the message of a `CheckpointError` with its name.
template <class Read>
auto reading(const fs::path& path, Read read) {
  try {
    return read(Container(path));
  } catch (const CheckpointError& error) {
    reject(platform::text_of(path) + ": " + error.what());
  }
}

/// Checks the whole file, and gives these of its tensors.
std::map<std::string, Array> read_arrays(const Container& container, const Contents& contents,
                                         const std::map<std::string, Loaded>& tensors) {
  std::map<std::string, Array> arrays;
  std::map<std::string, std::byte*> places;
  for (const auto& [name, tensor] : tensors) {
    Array& array = arrays[name] = {tensor.element, tensor.shape};
    array.bytes.resize(*n_bytes_of(tensor.element, tensor.shape));
    places[name] = array.bytes.data();
  }
  contents.read(container, places);
  return arrays;
}

Module take_module(const StoredModel& stored, std::map<std::string, Array>& arrays) {
  if (!stored.warning.empty()) log(Severity::Warning, stored.warning);
  return {stored.model, std::move(arrays.extract(stored.tensor).mapped()), stored.metadata};
}

}  // namespace

Array Array::of(std::span<const float> values) {
  const std::span<const std::byte> bytes = std::as_bytes(values);
  return {Element::Float32, {values.size()}, {bytes.begin(), bytes.end()}};
}

std::vector<float> Array::floats() const {
  if (element == Element::Float16) return converted(bytes, from_half);
  if (element == Element::BFloat16) return converted(bytes, from_bfloat);
  if (element == Element::Float32) return converted<float>(bytes);
  if (element == Element::Float64) return converted<double>(bytes);
  if (element == Element::Int8) return converted<std::int8_t>(bytes);
  if (element == Element::Int16) return converted<std::int16_t>(bytes);
  if (element == Element::Int32) return converted<std::int32_t>(bytes);
  if (element == Element::Int64) return converted<std::int64_t>(bytes);
  return converted<std::uint8_t>(bytes);
}

Params Module::params() const {
  const ElementFacts& facts = facts_of(values.element);
  if (!is_real(values.element)) refuse("values", "floating-point ones", std::string(facts.name));
  return {values.bytes.data(), static_cast<DType>(values.element),
          values.bytes.size() / facts.size};
}

void save(const fs::path& path, const Model& model, const Params& params, std::string_view metadata,
          const Call& call) {
  Draft draft = draft_of(
      {model, {element_of(params.dtype), {params.size}, params.values}, std::string(metadata)});
  draft.call = call;
  replace_with(path, draft);
}

void save(const fs::path& path, const Field& field) {
  std::map<std::string, ModuleView> modules;
  std::map<std::string, TensorView> arrays;
  for (const auto& [name, module] : field.modules) {
    modules.emplace(name, ModuleView{module.model, view_of(name, module.values), module.metadata});
  }
  for (const auto& [name, array] : field.arrays) arrays[name] = view_of(name, array);
  replace_with(path, draft_of(modules, arrays, field.metadata));
}

void save(const fs::path& path, Trainer& trainer, std::string_view metadata, const Call& call) {
  replace_with(path, draft_of(trainer, metadata, call));
}

Module load_model(const fs::path& path, std::optional<std::string_view> key) {
  return reading(path, [&](const Container& container) {
    const Contents contents = contents_of(container, /*for_training=*/false);
    const StoredModel& stored = contents.choose(key);
    std::map<std::string, Array> arrays =
        read_arrays(container, contents, {*contents.tensors.find(stored.tensor)});
    return take_module(stored, arrays);
  });
}

Field load_field(const fs::path& path) {
  return reading(path, [](const Container& container) {
    const Contents contents = contents_of(container, /*for_training=*/false);
    contents.require_field();
    Field field{.arrays = read_arrays(container, contents, contents.tensors),
                .metadata = container.description()["metadata"].text()};
    for (const StoredModel& stored : contents.models) {
      field.modules.emplace(stored.name, take_module(stored, field.arrays));
    }
    return field;
  });
}

Trainer load_trainer(const fs::path& path, int device, std::optional<DType> network_dtype) {
  return reading(path, [&](const Container& container) {
    const Contents contents = contents_of(container, /*for_training=*/true);
    if (!contents.training) {
      reject(
          "the file has no state of an optimizer; to train its model, make a Trainer and write "
          "the model's parameters into it");
    }
    const StoredTraining& training = *contents.training;
    std::map<std::string, Array> arrays = read_arrays(container, contents, contents.tensors);
    const Module module = take_module(contents.models[0], arrays);
    const Model& model = module.model;
    Trainer trainer(model.n_input_dims(), model.n_output_dims(), training.config_for(model),
                    {.device = device, .network_dtype = network_dtype.value_or(training.dtype)});
    for (const auto& [name, size] : trainer.state()) {
      if (name == "counters") {
        trainer.write(name, std::as_bytes(std::span(training.counters)));
      } else if (const auto stored = arrays.extract(std::string(training_prefix) + name)) {
        trainer.write(name, stored.mapped().bytes);
      } else {
        trainer.write(name, module.values.bytes);
      }
    }
    return trainer;
  });
}

std::string read_metadata(const fs::path& path) { return reading(path, verified_metadata); }

}  // namespace tinyenc
