#include "config/part.h"

namespace tinyenc::encodings {
namespace {

LeafFacts facts(const FixedLeaf& leaf) {
  const auto identity = leaf.settings_as<math::Identity>();
  return {.constants = {{{"scale", identity.scale}, {"offset", identity.offset}}}};
}

Part read(Reader& reader, Inputs inputs) {
  const auto scale =
      reader.real({.key = "scale", .about = "Multiplies each input.", .fallback = 1.f});
  const auto offset =
      reader.real({.key = "offset", .about = "Is added after scaling.", .fallback = 0.f});
  reader.keep(scale, offset);
  return Part(FixedLeaf(math::Identity{scale.value, offset.value}, inputs.count, facts));
}

}  // namespace

Kind Identity() { return {{{"Identity"}, "Each input, scaled and offset."}, read}; }

}  // namespace tinyenc::encodings
