#pragma once

#include "tinyenc/math/dual.h"

namespace tinyenc::math {

/// The sum or the product of `part(i)` for all i < n_parts but `skipped`.
template <class Real, class Part>
TINYENC_FN Real reduce(bool is_product, int n_parts, int skipped, Part part) {
  Real result(ScalarOf<Real>(is_product ? 1 : 0));
  for (int i = 0; i < n_parts; ++i) {
    if (i != skipped) result = is_product ? result * part(i) : result + part(i);
  }
  return result;
}

}  // namespace tinyenc::math
