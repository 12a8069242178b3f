#include "config/family.h"

namespace tinyenc::config {
namespace {

void read_network(Reader& reader) {
  reader.read_otype(network_family().otype_field());
  if (!reader.ok()) return;
  reader.keep(reader.integer({.key = "n_neurons",
                              .about = "The width of each hidden layer.",
                              .fallback = 128,
                              .low = 1,
                              .high = 4096}));
  reader.keep(reader.integer({.key = "n_hidden_layers",
                              .about = "The number of hidden layers.",
                              .fallback = 5,
                              .high = 64}));
  reader.keep(reader.choice({.key = "activation",
                             .about = "The activation of the hidden layers.",
                             .fallback = "ReLU",
                             .choices = activations()}));
  reader.keep(reader.choice({.key = "output_activation",
                             .about = "The activation of the output.",
                             .fallback = "None",
                             .choices = activations()}));
  reader.warn_of_unread_keys();
}

}  // namespace

std::vector<Choice> activations() {
  return {{"None"},    {"ReLU"}, {"LeakyReLU"}, {"Exponential"}, {"Sine"},
          {"Sigmoid"}, {"Tanh"}, {"SiLU"},      {"Softplus"},    {"Squareplus"}};
}

const Family& network_family() {
  static const Family family{
      .name = "network",
      .otypes = {{{"FullyFusedMLP", {"MegakernelMLP"}}, "A multilayer perceptron with no biases."},
                 {{"CutlassMLP", {"MLP"}}, "The same function as FullyFusedMLP."}},
      .default_otype = "CutlassMLP",
      .read = read_network};
  return family;
}

}  // namespace tinyenc::config
