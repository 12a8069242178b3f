#include <cmath>

#include "config/part.h"

namespace tinyenc::encodings {
namespace {

LeafFacts facts(const FixedLeaf& leaf) {
  const auto harmonics = leaf.settings_as<math::SphericalHarmonics>();
  const std::int64_t degree = harmonics.degree;
  const Fact::Reals norms(harmonics.norms, harmonics.norms + degree * (degree + 1) / 2);
  return {.settings = {{"degree", degree}}, .constants = {{{"norms", norms}}}};
}

Part read(Reader& reader, Inputs inputs) {
  using Harmonics = math::SphericalHarmonics;
  take_inputs(reader, inputs, Harmonics::n_inputs, Harmonics::n_inputs);
  const auto degree = reader.integer({.key = "degree",
                                      .about = "The number of bands. There are degree^2 outputs.",
                                      .fallback = 4,
                                      .low = 1,
                                      .high = Harmonics::max_degree});
  reader.keep(degree);

  Harmonics harmonics{{}, degree.value};
  for (int l = 0; l < degree.value; ++l) {
    double square = (2 * l + 1) / (4 * math::pi);
    for (int m = 0; m <= l; ++m) {
      if (m > 0) square /= (l + m) * (l - m + 1);
      harmonics.norms[l * (l + 1) / 2 + m] = std::sqrt(m > 0 ? 2 * square : square);
    }
  }
  Part part(FixedLeaf(harmonics, 1, facts));
  part.pads_in_front = true;
  return part;
}

}  // namespace

Kind SphericalHarmonics() {
  return {{{"SphericalHarmonics"},
           "The real spherical harmonics of the direction 2x - 1, on 3 inputs."},
          read};
}

}  // namespace tinyenc::encodings
