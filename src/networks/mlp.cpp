// The multilayer perceptron: its fields, and how its parameters are laid out.
#include "config/family.h"
#include "config/model.h"
#include "core/integers.h"

namespace tinyenc::config {

NetworkShape read_network(Reader& reader) {
  constexpr int max_hidden_layers = 64;
  reader.read_otype(network_family().otype_field());
  if (!reader.ok()) return {};
  const auto widths =
      reader.widths({.key = "n_neurons",
                     .about = "The width of every hidden layer, or a list with the width of each.",
                     .fallback = 128,
                     .low = 1,
                     .high = 4096},
                    max_hidden_layers);
  auto depth = reader.integer({.key = "n_hidden_layers",
                               .about = "The number of hidden layers. A list of widths sets it.",
                               .fallback = 5,
                               .high = max_hidden_layers});
  NetworkShape shape;
  if (widths.value.is(Value::Type::Array)) {
    for (const Value& width : widths.value.items()) {
      shape.hidden_widths.push_back(std::int64_t(width.number()));
    }
    const std::int64_t count = std::ssize(shape.hidden_widths);
    if (depth.is_given && depth.value != count && reader.ok()) {
      reader.expected(depth.key, str(count) + ", the length of n_neurons", str(depth.value));
    }
    depth.value = count;
  } else {
    shape.hidden_widths.assign(depth.value, std::int64_t(widths.value.number()));
  }
  const auto activation = reader.choice({.key = "activation",
                                         .about = "The activation of the hidden layers.",
                                         .fallback = "ReLU",
                                         .choices = activations()});
  const auto output_activation = reader.choice({.key = "output_activation",
                                                .about = "The activation of the output.",
                                                .fallback = "None",
                                                .choices = activations()});
  const auto use_bias = reader.boolean(
      {.key = "use_bias",
       .about = "Gives every layer a bias, which starts at 0. tiny-cuda-nn has none.",
       .fallback = false});
  reader.keep(widths, depth, activation, output_activation);
  if (use_bias.value) reader.keep(use_bias);
  if (use_bias.value) reader.note_as_our_own(use_bias.key);
  if (widths.value.is(Value::Type::Array)) reader.note_as_our_own(widths.key);
  reader.warn_of_unread_keys();
  shape.activation = Activation(activation.value.index);
  shape.output_activation = Activation(output_activation.value.index);
  shape.has_biases = use_bias.value;
  return shape;
}

Network NetworkShape::lay_out(std::int64_t n_features, std::int64_t n_outputs) const {
  Network network{
      .layers = {}, .n_outputs = n_outputs, .starts_as_siren = activation == Activation::Sine};
  const auto add = [&](std::int64_t width, std::int64_t n_rows, Activation kind) {
    const bool is_first = network.layers.empty();
    Layer layer{.n_outputs = n_rows,
                .matrix_offset = network.n_params,
                .activation = kind,
                .activation_constant = facts_of(kind).default_constant,
                .n_from_previous = is_first ? 0 : network.layers.back().width,
                .n_from_encoding = is_first ? n_features : 0,
                .width = width};
    layer.n_inputs = layer.n_from_previous + layer.n_from_encoding;
    network.n_params += std::uint64_t(n_rows) * std::uint64_t(layer.n_inputs);
    network.layers.push_back(layer);
  };
  for (const std::int64_t width : hidden_widths) add(width, width, activation);
  add(n_outputs, round_up(n_outputs, network_padding), output_activation);
  for (Layer& layer : network.layers) {
    if (!has_biases) break;
    layer.bias_offset = network.n_params;
    network.n_params += layer.n_outputs;
  }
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
      .read = [](Reader& reader) { read_network(reader); }};
  return family;
}

}  // namespace tinyenc::config
