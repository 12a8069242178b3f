#include "encodings/fields.h"

namespace tinyenc::encodings {
namespace {

Part read(Reader& reader, Inputs inputs) {
  constexpr int n_wave_inputs = 3, n_blob_inputs = 5;
  const int n_inputs = take_inputs(reader, inputs, n_wave_inputs + n_blob_inputs);
  const auto n_frequencies = read_n_frequencies(reader);
  const auto n_bins = read_n_bins(reader, 4);

  const auto object = [](const char* otype) {
    return Value(Value::Type::Object).add("otype", otype);
  };
  Value parts = Value::Type::Array;
  parts.push(object("TriangleWave")
                 .add("n_dims_to_encode", n_wave_inputs)
                 .add(n_frequencies.key, n_frequencies.value));
  parts.push(
      object("OneBlob").add("n_dims_to_encode", n_blob_inputs).add(n_bins.key, n_bins.value));
  parts.push(object("Identity"));
  const Value composite = object("Composite").add("nested", std::move(parts));

  Reader expanded(composite, reader.path_of(nullptr), reader.report(), reader.parent());
  Part part = read_encoding(expanded, {n_inputs});
  reader.canonical() = std::move(expanded.canonical());
  return part;
}

}  // namespace

Kind NRC() {
  return {{{"NRC", {"OneBlobFrequency"}},
           "The Composite of neural radiance caching: TriangleWave on 3 inputs, OneBlob on 5 and "
           "Identity on the rest."},
          read};
}

}  // namespace tinyenc::encodings
