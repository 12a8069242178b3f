#include "config/factory.h"

#include "config/part.h"
#include "config/training.h"

namespace tinyenc::config {
namespace {

using Type = Value::Type;

const Family& find_family(std::string_view name) {
  for (const Family* family : {&encoding_family(), &network_family(), &convolution_family(),
                               &loss_family(), &optimizer_family()}) {
    if (name == family->name) return *family;
  }
  throw std::invalid_argument("there is no family of configs named " + std::string(name));
}

Value describe(const std::vector<const char*>& names) {
  Value list = Type::Array;
  for (const char* name : names) list.push(name);
  return list;
}

/// Every field has every member, of which its type says which count.
Value describe(std::span<const Field> fields) {
  Value list = Type::Array;
  for (const Field& field : fields) {
    Value entry = Type::Object, limits = Type::Object, choices = Type::Object,
          objects = Type::Array;
    const Bounds bounds = field.bounds;
    const bool excludes_zero = bounds == Bounds::Positive || bounds == Bounds::UpToOne;
    if (bounds != Bounds::None) limits.add(excludes_zero ? "gt" : "ge", 0);
    if (bounds == Bounds::BelowOne) limits.add("lt", 1);
    if (bounds == Bounds::UpToOne) limits.add("le", 1);
    for (const Choice& choice : field.choices) choices.add(choice.name, describe(choice.aliases));
    for (const Field& object : field.objects) {
      Value own = Type::Object;
      own.add("otype", object.key).add("description", object.about);
      objects.push(own.add("fields", describe(object.item_fields)));
    }
    entry.add("key", field.key).add("type", field.type).add("description", field.about);
    entry.add("default", field.fallback).add("takes_null", field.takes_null);
    entry.add("minimum", field.low).add("maximum", field.high);
    entry.add("power_of_two", field.is_power_of_two).add("bounds", limits);
    entry.add("choices", choices).add("objects", objects);
    list.push(entry.add("item_fields", describe(field.item_fields)));
  }
  return list;
}

}  // namespace

Field Family::otype_field() const {
  Field field{.key = "otype", .about = "", .fallback = default_otype};
  for (const Otype& otype : otypes) field.choices.push_back(otype.choice);
  return field;
}

Encoding build_encoding(const Value& n_input_dims, const Value& config, const Value& alignment,
                        bool strict, const std::string& path) {
  Report report;
  const int n_inputs = int(read_argument(report, "n_input_dims", n_input_dims, max_inputs));
  const std::int64_t multiple = read_argument(report, "alignment", alignment, max_alignment);
  Reader reader(config, path, report);
  Part part = read_whole_encoding(reader, n_inputs);
  return finished(part, reader, n_inputs, multiple, report.conclude(strict));
}

Encoding subtraction_of_origin(const Model& model) {
  std::vector<double> origin = EncodingDescription::of(model).origin;
  origin.resize(model.n_input_dims());
  const Value identity = Value(Type::Object).add("otype", "Identity");
  Report report;
  Reader reader(identity, "", report);
  Part part = read_whole_encoding(reader, int(origin.size()));
  Box& box = part.boxes.emplace_back(Box{math::Outside::Extend, {}});
  for (const double start : origin) box.axes.push_back({start, 1});
  return finished(part, reader, part.n_inputs, 1);
}

int implied_input_dims(const Value& config, int guess) {
  Report report;
  Reader reader(config, "", report);
  return read_encoding(reader, {.count = guess, .is_guess = true}).n_inputs;
}

Canonical canonicalize(std::string_view family, const Value& config, bool strict,
                       const std::string& path) {
  Report report;
  Reader reader(config, path, report);
  find_family(family).read(reader);
  return {reader.canonical().json(), report.conclude(strict)};
}

Value describe_family(std::string_view name) {
  const Family& family = find_family(name);
  Value entries = Type::Array;
  for (const auto& [choice, about, has_levels] : family.otypes) {
    Value config = Type::Object, entry = Type::Object;
    config.add("otype", choice.name);
    Report report;
    Reader reader(config, "", report);
    family.read(reader);
    entry.add("otype", choice.name).add("aliases", describe(choice.aliases));
    entry.add("description", about).add("has_levels", has_levels);
    entry.add("is_default", std::string_view(choice.name) == family.default_otype);
    entries.push(entry.add("fields", describe(std::span(reader.fields()).subspan(1))));
  }
  return entries;
}

}  // namespace tinyenc::config
