// Float64 points for a call in float32. Rounding them as they are would lose a small box that lies
// far from 0, so the model's origin is subtracted first, and the model then starts from there.
#pragma once

#include "tinyenc/model.h"

namespace tinyenc {

/// The same function, of points from which `EncodingDescription::origin` has been subtracted.
Model from_origin(const Model& model);

/// A model in two steps: `subtraction` takes the float64 points, and `model` its rounded outputs.
struct FromOrigin {
  Encoding subtraction;
  Model model;

  explicit FromOrigin(const Model& whole);
};

}  // namespace tinyenc
