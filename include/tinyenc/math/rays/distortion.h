// The distortion loss of Barron et al. (2022), in time linear in the samples:
//
//   sum_i sum_j w_i * w_j * |middle_i - middle_j| + sum_i w_i^2 * length_i / 3
#pragma once

#include "tinyenc/math/rays/rendering.h"

namespace tinyenc::math::rays {

/// Calls visit(i, weight, spread) for each sample, where `weight` is the sum of w_j over the
/// samples passed so far, and `spread` that of w_j * |middle_i - middle_j|. The spread grows gap by
/// gap, since the difference of two long sums would cancel far from the camera.
template <class T, class Team, class Real, class Visit>
TINYENC_FN void sweep(Team team, const Medium<Real>& samples, Span span, bool is_backwards,
                      Visit visit) {
  RunningSum<T> weights, spreads;
  span.for_each(team, is_backwards, [&](i64 i, bool has_sample) TINYENC_LAMBDA {
    const i64 previous = is_backwards ? lesser(i + 1, span.end - 1) : greater(i - 1, span.begin);
    const T gap = ((T(samples.t_starts[i]) - T(samples.t_starts[previous])) +
                   (T(samples.t_ends[i]) - T(samples.t_ends[previous]))) *
                  T(is_backwards ? -0.5 : 0.5);
    const T weight = weights.next(team, has_sample ? T(samples.matter[i]) : T(0));
    const T growth = has_sample ? weight * gap : T(0);
    const T spread = spreads.next(team, growth) + growth;
    if (has_sample) visit(i, weight, spread);
  });
}

template <class Real>
struct Distortion {
  Packing packing;
  Medium<Real> medium;  ///< Its matter is the weights.
  Real* losses;

  constexpr i64 n_teams() const { return packing.n_rays; }

  template <class Team>
  TINYENC_FN void run(Team team, i64 ray) const {
    using T = typename Team::template Wide<Real>;
    T loss = packing.blank();
    sweep<T>(team, medium, packing.samples(ray), false, [&](i64 i, T, T spread) {
      const T weight = medium.matter[i];
      loss += weight * (2 * spread + weight * medium.template length<T>(i) / 3);
    });
    loss = sum_of_lanes(team, loss);
    if (team.lane == 0) losses[ray] = Real(loss);
  }
};

template <class Real>
struct DistortionGradient {
  Packing packing;
  Medium<Real> medium;
  const Real* d_losses;
  Real* d_matter;
  EndsGradient<Real> ends;

  constexpr i64 n_teams() const { return packing.n_teams(); }

  template <class Team>
  TINYENC_FN void run(Team team, i64 ray) const {
    using T = typename Team::template Wide<Real>;
    packing.clear(team, ray, d_matter);
    ends.clear(team, ray, packing);
    if (ray >= packing.n_rays) return;
    const Span span = packing.samples(ray);
    T total = 0;
    sweep<T>(team, medium, span, false, [&](i64 i, T, T spread) {
      d_matter[i] = Real(spread);
      total += medium.matter[i];
    });
    total = sum_of_lanes(team, total);
    team.synchronize();
    const T d_loss = d_losses[ray];
    sweep<T>(team, medium, span, true, [&](i64 i, T behind, T spread) {
      const T weight = medium.matter[i], in_front = total - behind - weight;
      const T own = weight * medium.template length<T>(i) / 3;
      d_matter[i] = Real(2 * d_loss * (d_matter[i] + spread + own));
      ends.write(i, 2 * d_loss * weight * (in_front - behind), d_loss * weight * weight / 3);
    });
  }
};

}  // namespace tinyenc::math::rays
