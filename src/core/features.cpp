#include "core/features.h"

#include <algorithm>

namespace tinyenc {

std::vector<FeatureRole> roles_of_features(const Plan& plan, std::int64_t width) {
  std::vector<FeatureRole> roles(width, FeatureRole::Other);
  for (const FixedLeaf& leaf : plan.fixed) {
    const auto own = roles.begin() + leaf.first_output;
    if (leaf.math == MathId::Constant) std::fill_n(own, leaf.width(), FeatureRole::Padding);
    if (leaf.math == MathId::Identity) std::fill_n(own, leaf.width(), FeatureRole::Coordinate);
  }
  // An output of a Sum or a Product is padding if it is so in every part.
  for (const Reduction& reduction : plan.reductions) {
    const auto own = roles.begin() + reduction.first_output;
    std::fill_n(own, reduction.width, FeatureRole::Padding);
    for (const Plan& part : reduction.parts) {
      const std::vector<FeatureRole> inner = roles_of_features(part, reduction.width);
      for (std::int64_t i = 0; i < reduction.width; ++i) {
        if (inner[i] != FeatureRole::Padding) own[i] = FeatureRole::Other;
      }
    }
  }
  return roles;
}

}  // namespace tinyenc
