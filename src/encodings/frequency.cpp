#include "encodings/fields.h"

namespace tinyenc::encodings {
namespace {

/// The leaf's number of steps, one for each octave, says everything.
LeafFacts facts(const FixedLeaf&) { return {}; }

Part read(Reader& reader, Inputs inputs) {
  const auto n_frequencies = read_n_frequencies(reader);
  reader.keep(n_frequencies);
  return Part(FixedLeaf(math::Frequency{int(n_frequencies.value)}, inputs.count, facts));
}

}  // namespace

Kind Frequency() {
  return {
      {{"Frequency"}, "NeRF's positional encoding: a sine and a cosine for each input and octave."},
      read};
}

}  // namespace tinyenc::encodings
