#include "encodings/fields.h"

namespace tinyenc::encodings {
namespace {

LeafFacts facts(const FixedLeaf& leaf) {
  return {.settings = {{"n_bins", leaf.settings_as<math::OneBlob>().n_bins}}};
}

Part read(Reader& reader, Inputs inputs) {
  const auto n_bins = read_n_bins(reader, 16);
  reader.keep(n_bins);
  return Part(FixedLeaf(math::OneBlob{int(n_bins.value)}, inputs.count, facts));
}

}  // namespace

Kind OneBlob() {
  return {{{"OneBlob"}, "A smooth one-hot encoding of each input, which wraps around at 0 and 1."},
          read};
}

}  // namespace tinyenc::encodings
