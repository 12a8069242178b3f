// The one-blob encoding of Müller et al. (2019), with a quartic kernel that wraps around.
#pragma once

#include "tinyenc/math/fixed.h"

namespace tinyenc::math {

struct OneBlob {
  int n_bins;

  static constexpr int n_inputs = 1;
  TINYENC_FN constexpr int n_steps() const { return n_bins; }
  TINYENC_FN constexpr int step_width() const { return 1; }

  template <class Real, class Emit>
  TINYENC_FN void values(const Real* x, int bin, Emit emit) const {
    const Real centre = x[0] * ScalarOf<Real>(n_bins);
    emit(0, mass_below(bin + 1, centre) - mass_below(bin, centre));
  }

  /// The kernel reaches one bin to either side. Far from [0, 1] every bin is zero, so any will do.
  template <class Visit>
  TINYENC_FN void for_each_nonzero_step(const float* x, Visit visit) const {
    const float centre = floor(x[0] * float(n_bins));
    const int first = (absolute(centre) < float(3 * n_bins) ? int(centre) : 0) + 4 * n_bins - 1;
    TINYENC_UNROLL
    for (int i = 0; i < 3; ++i) visit(int(u32(first + i) % u32(n_bins)));
  }

 private:
  /// The integral up to an edge of the kernel and of its copies one period to either side. Adjacent
  /// bins share an edge, which a GPU's compiler then evaluates once.
  template <class Real>
  TINYENC_FN Real mass_below(int edge, Real centre) const {
    using Scalar = ScalarOf<Real>;
    using Plain = PlainOf<Real>;
    const Plain zero(Scalar(0)), one(Scalar(1)), at = Scalar(edge), period = Scalar(n_bins);
    if (n_bins == 1) {
      return kernel_integral(at - period - centre, zero) + kernel_integral(at - centre, zero) +
             kernel_integral(at + period - centre, zero);
    }
    // The copies do not overlap, so the edge cuts only the nearest. The others count whole or not.
    const Scalar reach = Scalar(n_bins / 2);
    const Plain turns =
        select(primal(centre) < at - reach, one, select(primal(centre) > at + reach, -one, zero));
    return kernel_integral(fma(turns, -period, at) - centre, turns);
  }

  /// `start` plus the integral of (15/16)(1 - u^2)^2 from 0.
  template <class Real>
  static TINYENC_FN Real kernel_integral(Real distance, PlainOf<Real> start) {
    using Scalar = ScalarOf<Real>;
    using Plain = PlainOf<Real>;
    const Real u = clamp(distance, Scalar(-1), Scalar(1)), square = u * u;
    const Real inner = fma(square, Plain(Scalar(3. / 16)), Plain(Scalar(-10. / 16)));
    return fma(fma(inner, square, Plain(Scalar(15. / 16))), u, start);
  }
};

template <>
inline constexpr int most_nonzero_steps<OneBlob> = 3;

}  // namespace tinyenc::math
