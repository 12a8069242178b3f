#include "config/model.h"

#include "config/factory.h"

namespace tinyenc::config {
namespace {

using Type = Value::Type;

/// A missing section is empty, as in tiny-cuda-nn.
const Value& section_of(Reader& whole, const Value& config, const char* key, const char* meaning) {
  static const Value empty = Type::Object;
  whole.ignore(key);
  if (const Value* given = config.find(key)) return *given;
  whole.warn(key, std::string("this section is missing, so ") + meaning + ", as in tiny-cuda-nn");
  return empty;
}

Value with_otype(const char* otype) { return Value(Type::Object).add("otype", otype); }

}  // namespace

Model build_model(const Value& n_input_dims, const Value& n_output_dims, const Value& config,
                  bool strict) {
  Report report;
  const int n_inputs = int(read_argument(report, "n_input_dims", n_input_dims, max_inputs));
  const std::int64_t n_outputs = read_argument(report, "n_output_dims", n_output_dims, max_u32);
  Reader whole(config, "", report);
  if (!whole.is_object()) report.conclude(strict);

  const Value& given = section_of(whole, config, "encoding", "the encoding is a OneBlob");
  const Value implied = with_otype(given.is(Type::Null) ? "Identity" : "OneBlob");
  const bool is_implied = given.is(Type::Null) || !config.find("encoding");
  Reader encoding(is_implied ? implied : given, "encoding", report);
  Part part = read_whole_encoding(encoding, n_inputs);
  part.pad_to(network_padding);

  Reader layers(section_of(whole, config, "network", "the network has 5 hidden layers of 128"),
                "network", report);
  const NetworkShape shape = read_network(layers, n_outputs);
  if (encoding.ok() && part.width == 0) {
    encoding.expected(nullptr, "an encoding with outputs for the network to read", "none");
  }
  Network network = shape.lay_out(part.width + part.padding, n_outputs);
  network.n_added_features = part.padding;
  if (encoding.ok() && layers.ok()) {
    if (n_inputs > 0) shape.check_encoding(layers, part);
    double n_params = double(part.n_params);
    for (const Layer& layer : network.layers) {
      n_params +=
          double(layer.n_outputs) * double(layer.n_inputs + shape.has_biases + shape.has_gains);
    }
    check_n_params(layers, n_params, "use fewer outputs, narrower layers or a smaller table");
  }

  for (const char* key : {"otype", "loss", "optimizer"}) whole.ignore(key);
  whole.warn_of_unread_keys("a model");
  std::vector<Diagnostic> warnings = report.conclude(strict);
  Value canonical = with_otype("NetworkWithInputEncoding");
  canonical.add("encoding", encoding.canonical()).add("network", layers.canonical());
  return NetworkDescription::join(finished(part, encoding, n_inputs, network_padding),
                                  {std::move(network), canonical.json(), std::move(warnings)});
}

}  // namespace tinyenc::config
