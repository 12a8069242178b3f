// Where a continuous convolution samples its filter, for a neighbour at a given displacement.
#pragma once

#include "tinyenc/math/number.h"

namespace tinyenc::math {

/// `size`, negated where `sign` is negative.
template <class Real>
TINYENC_FN Real with_sign(Real size, Real sign) {
  return select(sign < Real(0), -size, size);
}

/// atan(x) / (pi / 4) for |x| <= 1. Two halvings of the angle leave a short Taylor series.
template <class Real>
TINYENC_FN Real atan_in_octants(Real x) {
  using Scalar = ScalarOf<Real>;
  for (int i = 0; i < 2; ++i) x = x / (Real(1) + sqrt(Real(1) + x * x));
  Real series(0);
  TINYENC_UNROLL
  for (int n = sizeof(Scalar) == 4 ? 4 : 10; n >= 0; --n) {
    series = Real(Scalar(16 / pi / (2 * n + 1))) - series * x * x;
  }
  return series * x;
}

/// Stretches each ray from the centre until the unit sphere meets the cube.
template <class Real>
TINYENC_FN void ball_to_cube_radial(Real& x, Real& y, Real& z) {
  Real longest = absolute(x);
  longest = select(longest < absolute(y), absolute(y), longest);
  longest = select(longest < absolute(z), absolute(z), longest);
  const Real stretch =
      select(longest < Real(1e-8f), Real(0), sqrt(x * x + y * y + z * z) / longest);
  x = x * stretch, y = y * stretch, z = z * stretch;
}

/// Ball to cylinder, then each disc to a square, both with a constant Jacobian determinant.
template <class Real>
TINYENC_FN void ball_to_cube_volume_preserving(Real& x, Real& y, Real& z) {
  const Real zero(0), tiny(1e-12f);
  const Real rho_squared = x * x + y * y, r_squared = rho_squared + z * z, r = sqrt(r_squared);
  const auto in_cap = Real(1.25f) * z * z > rho_squared;
  const Real stretch_squared =
      select(in_cap, Real(3) * r, r_squared) / select(in_cap, r + absolute(z), rho_squared);
  z = select(r_squared < tiny, zero, select(in_cap, with_sign(r, z), Real(1.5f) * z));

  const Real h_squared = select(r_squared < tiny, zero, stretch_squared * rho_squared);
  const auto is_steep = absolute(y) > absolute(x);
  const Real major = select(is_steep, y, x), minor = select(is_steep, x, y);
  const Real side = with_sign(sqrt(h_squared), major);
  const Real along_side = side * atan_in_octants(minor / major);
  x = select(h_squared < tiny, zero, select(is_steep, along_side, side));
  y = select(h_squared < tiny, zero, select(is_steep, side, along_side));
}

struct Filter {
  enum class Mapping { BallToCubeRadial, BallToCubeVolumePreserving, Identity };
  enum class Interpolation { Linear, LinearBorder, NearestNeighbor };

  /// Bit k of a corner says that it lies one cell further along axis k.
  static constexpr int n_corners = 8;

  template <class Real>
  struct Sample {
    IndexOf<Real> first_cell;
    Real weights[n_corners];
  };

  int size[3];  ///< along x, y and z; x is the fastest
  Mapping mapping;
  Interpolation interpolation;
  bool align_corners;

  TINYENC_FN constexpr int n_cells() const { return size[0] * size[1] * size[2]; }

  /// The corners that a sample has are distinct cells of the filter, whatever the displacement.
  TINYENC_FN constexpr bool has_corner(int corner) const {
    const int thick_axes = (size[0] > 1) + 2 * (size[1] > 1) + 4 * (size[2] > 1);
    return (corner & ~(interpolation == Interpolation::NearestNeighbor ? 0 : thick_axes)) == 0;
  }

  /// How far a corner lies from `first_cell`.
  TINYENC_FN constexpr int cells_to(int corner) const {
    return (corner & 1) + size[0] * ((corner >> 1 & 1) + size[1] * (corner >> 2));
  }

  /// The weights are multiplied by `scale`. A NaN goes into them, and never into the cell.
  template <class Real>
  TINYENC_FN Sample<Real> sample(const Real* displacement, const Real* extent,
                                 const ScalarOf<Real>* offset, Real scale) const {
    using Scalar = ScalarOf<Real>;
    Real u[3];
    TINYENC_UNROLL
    for (int axis = 0; axis < 3; ++axis) u[axis] = Real(2) * displacement[axis] / extent[axis];
    if (mapping == Mapping::BallToCubeRadial) ball_to_cube_radial(u[0], u[1], u[2]);
    if (mapping == Mapping::BallToCubeVolumePreserving) {
      ball_to_cube_volume_preserving(u[0], u[1], u[2]);
    }

    Sample<Real> result;
    result.first_cell = 0u;
    Real weights[3][2];
    TINYENC_UNROLL
    for (int axis = 2; axis >= 0; --axis) {
      const Scalar last = Scalar(size[axis] - 1);
      const Real t = align_corners ? (u[axis] + Real(1)) * (last / 2)
                                   : u[axis] * ((last + 1) / 2) + last / 2 + offset[axis];
      const Real cell = interpolate(t, last, weights[axis]);
      result.first_cell = result.first_cell * u32(size[axis]) +
                          wrap_to_index(select(cell > Real(0), cell, Real(0)));
    }
    TINYENC_UNROLL
    for (int corner = 0; corner < n_corners; ++corner) {
      result.weights[corner] =
          scale * weights[2][corner >> 2] * weights[1][corner >> 1 & 1] * weights[0][corner & 1];
    }
    return result;
  }

 private:
  /// The first of two cells around the grid coordinate `t`, and the weights of both.
  template <class Real>
  TINYENC_FN Real interpolate(Real t, ScalarOf<Real> last, Real* weights) const {
    const Real inside = clamp(t, 0, last);
    if (interpolation == Interpolation::NearestNeighbor) {
      weights[0] = Real(1) + (inside - inside), weights[1] = Real(0);
      return floor(inside + Real(0.5f));
    }
    const Real cell = clamp(floor(inside), 0, last > 0 ? last - 1 : 0);
    const Real past_cell = (interpolation == Interpolation::Linear ? inside : t) - cell;
    weights[0] = clamp(Real(1) - absolute(past_cell), 0, 1);
    weights[1] = clamp(Real(1) - absolute(past_cell - Real(1)), 0, 1);
    return cell;
  }
};

}  // namespace tinyenc::math
