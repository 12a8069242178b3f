// The multilayer perceptron: its fields, and how its parameters are laid out.
#include "config/family.h"
#include "config/model.h"
#include "core/features.h"
#include "core/integers.h"

namespace tinyenc::config {
namespace {

using Type = Value::Type;

std::vector<std::int64_t> read_widths(Reader& reader) {
  const Numbers widths(
      reader, Numbers::Integer,
      {.key = "n_neurons",
       .about = "The width of every hidden layer, or a list with the width of each.",
       .fallback = 128,
       .low = 1,
       .high = 4096,
       .type = "widths"});
  auto depth = reader.integer({.key = "n_hidden_layers",
                               .about = "The number of hidden layers. A list of widths sets it.",
                               .fallback = 5,
                               .high = max_hidden_layers});
  const std::int64_t count = std::ssize(widths.values);
  if (count > max_hidden_layers) {
    reader.expected(widths.key, "an integer or a list of 1 to " + str(max_hidden_layers),
                    "a list of " + str(count));
  } else if (widths.is_list) {
    if (depth.is_given && depth.value != count && reader.ok()) {
      reader.expected(depth.key, str(count) + ", the length of n_neurons", str(depth.value));
    }
    depth.value = count;
    reader.note_as_our_own(widths.key);
  }
  reader.keep(widths.setting(/*keeps_list=*/true), depth);
  std::vector<std::int64_t> hidden;
  for (std::int64_t l = 0; l < depth.value; ++l) hidden.push_back(std::int64_t(widths[l]));
  return hidden;
}

/// A constant of 0 is of use only as a slope. A negative slope would hide the input's sign from the
/// backward pass, which reads it off the output.
Field constant_field(Activation kind) {
  return {.key = facts_of(kind).constant_key,
          .about = "The activation's constant.",
          .fallback = Value::exactly(facts_of(kind).default_constant),
          .bounds = math::is_curved(kind) ? Bounds::Positive : Bounds::NotNegative,
          .type = "real"};
}

/// All the digits of a real, so that a float64 model computes what the config says.
Setting<Value> read_exactly(Reader& reader, const Field& field) {
  const std::size_t n_earlier_errors = reader.n_errors();
  const bool is_given = reader.real(field).is_given && reader.n_errors() == n_earlier_errors;
  const Value& value = is_given ? *reader.object().find(field.key) : field.fallback;
  return {field.key, Value::exactly(value.number()), is_given};
}

ActivationChoice read_activation(Reader& reader, const char* key, const char* fallback,
                                 const char* about) {
  Field field{
      .key = key, .about = about, .fallback = fallback, .choices = activations(), .type = "object"};
  for (int index = 0; const ActivationFacts& facts : all_activations) {
    const auto kind = Activation(index++);
    if (!facts.constant_key) continue;
    field.objects.push_back({.key = facts.name,
                             .about = "An activation with a constant of your choice.",
                             .item_fields = {constant_field(kind)}});
  }
  const Value* given = reader.object().find(key);
  if (!given || !given->is(Type::Object)) {
    const auto name = reader.choice(field);
    reader.keep(name);
    const auto kind = Activation(name.value.index);
    return {kind, facts_of(kind).default_constant};
  }

  reader.optional(field.type, field);
  Reader inner(*given, reader.path_of(key), reader.report(), &reader);
  const auto kind = Activation(inner.read_required_otype(activations()).index);
  const ActivationFacts& facts = facts_of(kind);
  ActivationChoice choice{kind, facts.default_constant};
  if (inner.ok() && facts.constant_key) {
    const auto constant = read_exactly(inner, constant_field(kind));
    inner.keep(constant);
    choice.constant = constant.value.number();
    // Even the default frequency changes how a network of sines starts.
    choice.is_plain = choice.constant == facts.default_constant &&
                      !(kind == Activation::Sine && constant.is_given);
  }
  if (inner.ok()) inner.warn_of_unread_keys();
  reader.canonical().add(key, choice.is_plain ? Value(facts.name) : inner.canonical());
  if (!choice.is_plain) reader.note_as_our_own(key);
  return choice;
}

std::vector<int> read_skips(Reader& reader, std::int64_t n_hidden_layers) {
  Field field{.key = "skips",
              .about =
                  "The layers that read the encoding again, after the previous layer's outputs. "
                  "The first layer is 0, and the output layer is n_hidden_layers.",
              .low = 1,
              .high = max_hidden_layers};
  const Value* given = reader.optional("layers", field).value;
  if (!given) return {};
  if (!given->is(Type::Array)) reader.expected(field.key, "a list of layers", given->summary());
  if (!given->is(Type::Array) || given->items().empty()) return {};
  if (reader.ok()) field.high = n_hidden_layers;
  if (field.high == 0) {
    reader.expected(field.key, "no layers, since only the first exists",
                    "a list of " + str(given->items().size()));
    return {};
  }
  std::vector<int> skips = reader.check_distinct(*given, field, "layer");
  std::ranges::sort(skips);
  reader.keep_as_our_own(Setting<Value>{field.key, skips, true});
  return skips;
}

Start read_start(Reader& reader, const NetworkShape& shape) {
  const Field radius_field{.key = "radius",
                           .about = "The radius, in the units of the encoding's Identity parts.",
                           .fallback = 0.5f,
                           .bounds = Bounds::Positive,
                           .type = "real"};
  const Field side_field{.key = "inside_out",
                         .about = "Makes the distance positive inside the sphere, as for a room.",
                         .fallback = false,
                         .type = "boolean"};
  const auto given = reader.optional(
      "object",
      {.key = "initialization",
       .about = "Makes the network start as the signed distance to a sphere.",
       .takes_null = true,
       .objects = {{.key = "Sphere",
                    .about = "The start of a network whose output 0 is a signed distance.",
                    .item_fields = {radius_field, side_field}}}});
  const ActivationChoice& hidden = shape.activation;
  if (!given.is_given) {
    if (hidden.kind != Activation::Sine) return {};
    return {hidden.is_plain ? Start::Kind::PlainSine : Start::Kind::Siren, hidden.constant};
  }

  Reader inner(*given.value, reader.path_of(given.key), reader.report(), &reader);
  if (inner.ok()) inner.read_required_otype({{"Sphere"}});
  if (!inner.ok()) return {};
  const auto radius = inner.real(radius_field);
  const auto inside_out = inner.boolean(side_field);
  inner.keep(radius, inside_out);
  inner.warn_of_unread_keys();
  reader.canonical().add(given.key, inner.canonical());
  reader.note_as_our_own(given.key);
  if (!reader.ok()) return {};

  if (!shape.has_biases) inner.error(nullptr, "a Sphere needs biases; set use_bias to true");
  if (shape.hidden_widths.empty()) {
    inner.error(nullptr, "a Sphere needs a hidden layer, and n_hidden_layers is 0");
  }
  if (hidden.kind != Activation::ReLU && hidden.kind != Activation::Softplus) {
    inner.error(nullptr, std::string("a Sphere needs the activation ReLU or Softplus, got ") +
                             facts_of(hidden.kind).name);
  }
  return {.kind = Start::Kind::Sphere, .radius = radius.value, .is_inside_out = inside_out.value};
}

/// With no model around the network `n_outputs` is 0, until a list settles it.
std::vector<OutputUnit> read_output_units(Reader& reader, std::int64_t n_outputs) {
  std::int64_t n_units = 0;
  const auto read = [&](const char* key, float usual, const char* about) {
    const Numbers each(reader, Numbers::Exact,
                       {.key = key, .about = about, .fallback = usual, .type = "real_per_output"});
    if (n_outputs == 0 && each.is_list) n_outputs = std::ssize(each.values);
    each.check_length(reader, n_outputs, "output");
    if (!each.is_uniform() || each[0] != usual) {
      reader.keep_as_our_own(each.setting());
      n_units = std::max<std::int64_t>(n_units, each.is_uniform() ? 1 : n_outputs);
    }
    return each;
  };
  const Numbers scales = read("output_scale", 1, "Multiplies the output, after its activation.");
  const Numbers offsets = read("output_offset", 0, "Is added to the output, after its scale.");
  std::vector<OutputUnit> units;
  for (std::int64_t i = 0; i < n_units && reader.ok(); ++i)
    units.push_back({scales[i], offsets[i]});
  return units;
}

}  // namespace

NetworkShape read_network(Reader& reader, std::int64_t n_outputs) {
  reader.read_otype(network_family().otype_field());
  if (!reader.ok()) return {};
  const auto read_flag = [&](const char* key, const char* about) {
    const auto flag = reader.boolean({.key = key, .about = about, .fallback = false});
    if (flag.value) reader.keep_as_our_own(flag);
    return flag.value;
  };
  NetworkShape shape;
  shape.hidden_widths = read_widths(reader);
  shape.activation =
      read_activation(reader, "activation", "ReLU", "The activation of the hidden layers.");
  shape.output_activation =
      read_activation(reader, "output_activation", "None", "The activation of the output.");
  shape.has_biases = read_flag("use_bias", "Gives every layer a bias.");
  shape.skips = read_skips(reader, std::ssize(shape.hidden_widths));
  shape.has_gains = read_flag(
      "weight_norm", "Trains the length of each row of a matrix apart from its direction.");
  shape.start = read_start(reader, shape);
  shape.output_units = read_output_units(reader, n_outputs);
  reader.warn_of_unread_keys();
  return shape;
}

void NetworkShape::check_encoding(Reader& reader, const Part& encoding) const {
  if (start.kind != Start::Kind::Sphere) return;
  const Plan plan = encoding.flatten(std::vector<double>(encoding.n_inputs));
  const auto roles = roles_of_features(plan, encoding.width + encoding.padding);
  if (std::ranges::count(roles, FeatureRole::Coordinate) > 0) return;
  reader.error("initialization",
               "a Sphere needs coordinates, and the encoding has no Identity part; "
               "concatenate one with it in a Composite");
}

Network NetworkShape::lay_out(std::int64_t n_features, std::int64_t n_outputs) const {
  Network network{
      .layers = {}, .n_outputs = n_outputs, .start = start, .output_units = output_units};
  const auto add = [&](std::int64_t width, std::int64_t n_rows, ActivationChoice function) {
    const int l = network.n_layers();
    Layer layer{.n_outputs = n_rows,
                .matrix_offset = network.n_params,
                .activation = function.kind,
                .activation_constant = function.constant,
                .n_from_previous = l == 0 ? 0 : network.layers.back().width,
                .n_from_encoding = l == 0 || std::ranges::count(skips, l) ? n_features : 0,
                .width = width};
    layer.n_inputs = layer.n_from_previous + layer.n_from_encoding;
    network.n_params += std::uint64_t(n_rows) * std::uint64_t(layer.n_inputs);
    network.layers.push_back(layer);
  };
  for (const std::int64_t width : hidden_widths) add(width, width, activation);
  add(n_outputs, round_up(n_outputs, network_padding), output_activation);

  const auto add_one_for_each_row = [&](std::optional<std::uint64_t> Layer::* offset) {
    for (Layer& layer : network.layers) {
      layer.*offset = network.n_params;
      network.n_params += layer.n_outputs;
    }
  };
  if (has_biases) add_one_for_each_row(&Layer::bias_offset);
  if (has_gains) add_one_for_each_row(&Layer::gain_offset);
  return network;
}

std::vector<Choice> activations() {
  std::vector<Choice> choices;
  for (const ActivationFacts& facts : all_activations) choices.push_back({facts.name});
  return choices;
}

const Family& network_family() {
  static const Family family{
      .name = "network",
      .otypes = {{{"FullyFusedMLP", {"MegakernelMLP"}}, "A multilayer perceptron."},
                 {{"CutlassMLP", {"MLP"}}, "The same function as FullyFusedMLP."}},
      .default_otype = "CutlassMLP",
      .read = [](Reader& reader) { read_network(reader, 0); }};
  return family;
}

}  // namespace tinyenc::config
