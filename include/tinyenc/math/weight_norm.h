// Weight normalisation (Salimans and Kingma, 2016). A row of a matrix is g v / |v|, and 0 if v is
// 0.
//
// `v(i)` and `dw(i)` give a row's values as doubles, or as their duals. A `Team` shares out the
// row's columns: it has for_each(visit), which calls visit(i), and sum(term), of all the term(i).
#pragma once

#include "tinyenc/math/exponential.h"

namespace tinyenc::math {

template <class Number, class Team, class Row>
TINYENC_FN Number inverse_length(const Team& team, Row v) {
  const Number squared = team.sum([&](int i) TINYENC_LAMBDA { return v(i) * v(i); });
  return primal(squared) == 0 ? Number(0.0) : reciprocal(sqrt(squared));
}

/// Calls emit(i, weight) for each column.
template <class Team, class Row, class Number, class Emit>
TINYENC_FN void normalise_row(const Team& team, Row v, Number gain, Emit emit) {
  const Number factor = gain * inverse_length<Number>(team, v);
  team.for_each([&](int i) TINYENC_LAMBDA { emit(i, v(i) * factor); });
}

/// Given the gradient `dw` of the weights, calls emit(i, gradient of v), and returns that of g.
template <class Team, class Row, class Number, class Gradient, class Emit>
TINYENC_FN Number pull_back_row(const Team& team, Row v, Number gain, Gradient dw, Emit emit) {
  const Number inverse = inverse_length<Number>(team, v);
  const Number dgain = team.sum([&](int i) TINYENC_LAMBDA { return dw(i) * v(i); }) * inverse;
  team.for_each([&](int i)
                    TINYENC_LAMBDA { emit(i, (dw(i) - v(i) * inverse * dgain) * gain * inverse); });
  return dgain;
}

}  // namespace tinyenc::math
