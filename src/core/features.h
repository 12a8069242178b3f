// What each output of an encoding is to a network that reads it.
#pragma once

#include "core/plan.h"

namespace tinyenc {

enum class FeatureRole : char {
  Padding,
  Coordinate,  ///< an output of an Identity that is in no Sum or Product
  Other,
};

/// The role of each of a plan's `width` outputs.
std::vector<FeatureRole> roles_of_features(const Plan& plan, std::int64_t width);

}  // namespace tinyenc
