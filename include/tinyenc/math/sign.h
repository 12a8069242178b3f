#pragma once

#include "tinyenc/math/number.h"

namespace tinyenc::math {

template <class Real>
TINYENC_FN Real magnitude(Real x) {
  return select(x < Real(0), -x, x);
}

/// Zero counts as positive, as it does in tiny-cuda-nn.
template <class Real>
TINYENC_FN Real sign(Real x) {
  return select(x < Real(0), Real(-1), Real(1));
}

}  // namespace tinyenc::math
