// Volume rendering: the sums along a ray, and their gradients. A null array is absent.
//
//   alpha_i = 1 - exp(-sigma_i * length_i)    T_i = prod_{j<i} (1 - alpha_j)    w_i = T_i * alpha_i
#pragma once

#include "tinyenc/math/rays/packing.h"

namespace tinyenc::math::rays {

/// What stops the light in each sample: a density, or else an alpha.
template <class Real>
struct Medium {
  const Real *matter, *t_starts, *t_ends;
  bool is_density;

  template <class T>
  struct Sample {
    T alpha, passes;  ///< They add up to 1, and each is accurate even if it is tiny.
    T thickness;      ///< the density times the length
  };

  template <class T>
  TINYENC_FN T length(i64 i) const {
    return T(t_ends[i]) - T(t_starts[i]);
  }
  template <class T>
  TINYENC_FN T middle(i64 i) const {
    return t_starts ? (T(t_starts[i]) + T(t_ends[i])) * T(0.5) : T(0);
  }

  template <class T>
  TINYENC_FN Sample<T> sample(i64 i, bool has_sample) const {
    if (!has_sample) return {0, 1, 0};
    if (!is_density) return {matter[i], 1 - T(matter[i]), 0};
    const T thickness = length<T>(i) == 0 ? T(0) : matter[i] * length<T>(i);
    return {-exp_minus_one(-thickness), exp(-thickness), thickness};
  }

  /// Calls visit(i, has_sample, alpha, transmittance) in all the lanes, from front to back.
  template <class T, class Team, class Visit>
  TINYENC_FN void shine(Team team, Span span, Visit visit) const {
    RunningSum<T> thickness;
    Recurrence<T> product{1};
    span.for_each(team, false, [&](i64 i, bool has_sample) TINYENC_LAMBDA {
      const Sample<T> own = sample<T>(i, has_sample);
      const T transmittance = is_density ? exp(-thickness.next(team, own.thickness))
                                         : product.next(team, own.passes, T(0));
      visit(i, has_sample, own.alpha, transmittance);
    });
  }
};

/// Some channels of each sample, and their weighted sums over each ray.
template <class Real>
struct Channels {
  const Real* values;
  Real* sums;
  const Real* d_sums;
  Real* d_values;
  i64 n_channels;

  template <class T, class Team>
  TINYENC_FN void add_up(Team team, i64 ray, Span span, const Real* weights, T blank) const {
    constexpr int group = 4;
    for (i64 first = 0; first < n_channels; first += group) {
      T sum[group] = {};
      for (i64 i = span.begin + team.lane; i < span.end; i += Team::size) {
        TINYENC_UNROLL
        for (int c = 0; c < group; ++c) {
          if (first + c < n_channels) sum[c] += T(weights[i]) * values[i * n_channels + first + c];
        }
      }
      TINYENC_UNROLL
      for (int c = 0; c < group; ++c) {
        if (first + c >= n_channels) break;
        const T total = span.begin < span.end ? sum_of_lanes(team, sum[c]) : blank;
        if (team.lane == 0) sums[ray * n_channels + first + c] = Real(total);
      }
    }
  }

  /// Writes the gradient of a sample's values, and gives that of its weight.
  template <class T>
  TINYENC_FN T differentiate(i64 ray, i64 i, T weight) const {
    T d_weight = 0;
    for (i64 c = 0; c < n_channels; ++c) {
      const T d_sum = d_sums ? d_sums[ray * n_channels + c] : 0;
      if (d_sums) d_weight += d_sum * values[i * n_channels + c];
      if (d_values) d_values[i * n_channels + c] = Real(d_sum * weight);
    }
    return d_weight;
  }
};

/// The gradient of the ends of each interval.
template <class Real>
struct EndsGradient {
  Real *d_t_starts, *d_t_ends;

  template <class T>
  TINYENC_FN void write(i64 i, T d_middle, T d_length) const {
    if (d_t_starts) d_t_starts[i] = Real(d_middle / 2 - d_length);
    if (d_t_ends) d_t_ends[i] = Real(d_middle / 2 + d_length);
  }
  template <class Team>
  TINYENC_FN void clear(Team team, i64 index, const Packing& packing) const {
    packing.clear(team, index, d_t_starts);
    packing.clear(team, index, d_t_ends);
  }
};

/// The weights of the samples, and each ray's sums of w * values, of w, and of w * middle.
template <class Real>
struct Composite {
  Packing packing;
  Medium<Real> medium;
  Channels<Real> channels;
  Real *weights, *transmittances, *alphas, *opacities, *depths;

  constexpr i64 n_teams() const { return packing.n_teams(); }

  template <class Team>
  TINYENC_FN void run(Team team, i64 ray) const {
    using T = typename Team::template Wide<Real>;
    packing.clear(team, ray, weights);
    packing.clear(team, ray, transmittances);
    packing.clear(team, ray, alphas);
    if (ray >= packing.n_rays) return;
    const Span span = packing.samples(ray);
    T opacity = packing.blank(), depth = opacity;
    medium.template shine<T>(team, span, [&](i64 i, bool has_sample, T alpha, T transmittance) {
      if (!has_sample) return;
      const T weight = transmittance * alpha;
      weights[i] = Real(weight);
      transmittances[i] = Real(transmittance);
      alphas[i] = Real(alpha);
      opacity += weight;
      depth += weight * medium.template middle<T>(i);
    });
    if (span.begin < span.end) {
      opacity = sum_of_lanes(team, opacity);
      depth = sum_of_lanes(team, depth);
    }
    if (team.lane == 0) opacities[ray] = Real(opacity), depths[ray] = Real(depth);
    channels.add_up(team, ray, span, weights, T(packing.blank()));
  }
};

template <class Real>
struct CompositeGradient {
  Packing packing;
  Medium<Real> medium;
  Channels<Real> channels;
  const Real *d_weights, *d_transmittances, *d_alphas, *d_opacities, *d_depths;
  Real* d_matter;
  EndsGradient<Real> ends;

  constexpr i64 n_teams() const { return packing.n_teams(); }

  template <class Team>
  TINYENC_FN void run(Team team, i64 ray) const {
    using T = typename Team::template Wide<Real>;
    packing.clear(team, ray, d_matter);
    packing.clear(team, ray, channels.d_values, channels.n_channels);
    ends.clear(team, ray, packing);
    if (ray >= packing.n_rays) return;
    const Span span = packing.samples(ray);
    // The transmittances wait in the place of the result.
    medium.template shine<T>(team, span, [&](i64 i, bool has_sample, T, T transmittance) {
      if (has_sample) d_matter[i] = Real(transmittance);
    });
    team.synchronize();

    const auto at = [](const Real* array, i64 i) { return array ? T(array[i]) : T(0); };
    const T d_opacity = at(d_opacities, ray), d_depth = at(d_depths, ray);
    // This is the gradient of the light that leaves a sample, carried from back to front.
    Recurrence<T> behind{0};
    span.for_each(team, true, [&](i64 i, bool has_sample) TINYENC_LAMBDA {
      const auto own = medium.template sample<T>(i, has_sample);
      T transmittance = 0, d_weight = 0, d_transmittance = 0;
      if (has_sample) {
        transmittance = d_matter[i];
        d_weight = at(d_weights, i) + d_opacity + d_depth * medium.template middle<T>(i) +
                   channels.differentiate(ray, i, transmittance * own.alpha);
        d_transmittance = at(d_transmittances, i) + d_weight * own.alpha;
      }
      const T d_leaving = behind.next(team, own.passes, d_transmittance);
      if (!has_sample) return;
      const T d_alpha = at(d_alphas, i) + transmittance * (d_weight - d_leaving);
      const T d_thickness = d_alpha * own.passes, density = medium.matter[i];
      d_matter[i] = Real(medium.is_density ? d_thickness * medium.template length<T>(i) : d_alpha);
      const bool has_slope = medium.is_density && density != infinity();
      ends.write(i, d_depth * transmittance * own.alpha, has_slope ? d_thickness * density : T(0));
    });
  }
};

/// Each ray's sum of weights * values.
template <class Real>
struct Accumulate {
  Packing packing;
  const Real* weights;
  Channels<Real> channels;

  constexpr i64 n_teams() const { return packing.n_rays; }

  template <class Team>
  TINYENC_FN void run(Team team, i64 ray) const {
    using T = typename Team::template Wide<Real>;
    channels.add_up(team, ray, packing.samples(ray), weights, T(packing.blank()));
  }
};

template <class Real>
struct AccumulateGradient {
  Packing packing;
  const Real* weights;
  Channels<Real> channels;
  Real* d_weights;

  constexpr i64 n_teams() const { return packing.n_teams(); }

  template <class Team>
  TINYENC_FN void run(Team team, i64 ray) const {
    using T = typename Team::template Wide<Real>;
    packing.clear(team, ray, d_weights);
    packing.clear(team, ray, channels.d_values, channels.n_channels);
    if (ray >= packing.n_rays) return;
    const Span span = packing.samples(ray);
    for (i64 i = span.begin + team.lane; i < span.end; i += Team::size) {
      d_weights[i] = Real(channels.differentiate(ray, i, T(weights[i])));
    }
  }
};

/// Selects the samples that enough light reaches, and that stop enough of it.
template <class Real>
struct SelectVisible {
  Selection<Real> selection;
  Packing packing;
  Medium<Real> medium;
  const bool* was_kept;
  const Real* least_alpha;  ///< one number, on the device so that no one waits for it
  Real least_transmittance;

  constexpr i64 n_teams() const { return selection.n_teams(); }

  template <class Team>
  TINYENC_FN void run(Team team, i64 ray) const {
    using T = typename Team::template Wide<Real>;
    selection.select(team, ray, [&](Span places) TINYENC_LAMBDA -> i64 {
      if (!was_kept[ray]) return -1;
      i64 count = 0;
      const auto visit = [&](i64 i, bool has_sample, T alpha, T transmittance) TINYENC_LAMBDA {
        // A NaN stays, so that it shows in the picture and does not pass for empty space.
        const bool is_visible = has_sample && !(transmittance < least_transmittance) &&
                                !(least_alpha && alpha < *least_alpha);
        const u32 visible = team.ballot(is_visible);
        const i64 place = places.begin + count + rank_in(team, visible);
        if (is_visible && place < places.end) {
          selection.write(place, ray, medium.t_starts[i], medium.t_ends[i]);
        }
        count += count_bits(visible);
      };
      medium.template shine<T>(team, packing.samples(ray), visit);
      return count;
    });
  }
};

}  // namespace tinyenc::math::rays
