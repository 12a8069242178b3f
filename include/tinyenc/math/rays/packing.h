// Packed samples: flat arrays in order of ray, which may finish with an unused end.
#pragma once

#include "tinyenc/math/rays/team.h"

namespace tinyenc::math::rays {

/// The ray index of the unused end. Read as unsigned, it sorts after every ray.
inline constexpr i64 no_ray = -1;

/// The first of 0 to count - 1 at which `is_past` holds, or else `count`.
template <class IsPast>
TINYENC_FN i64 bisect(i64 count, IsPast is_past) {
  i64 low = 0, high = count;
  while (low < high) {
    const i64 middle = (low + high) / 2;
    is_past(middle) ? high = middle : low = middle + 1;
  }
  return low;
}

struct Span {
  i64 begin, end;

  /// Calls visit(i, has_sample) in all the lanes together, from the first sample on or from the
  /// last one back. A lane without a sample gets an index that it may read.
  template <class Team, class Visit>
  TINYENC_FN void for_each(Team team, bool is_backwards, Visit visit) const {
    for (i64 done = 0; done < end - begin; done += Team::size) {
      const i64 offset = done + team.lane;
      const bool has_sample = offset < end - begin;
      visit(!has_sample ? begin : is_backwards ? end - 1 - offset : begin + offset, has_sample);
    }
  }
};

/// The unused end can be most of an array, so the first teams each clear one stretch of it.
struct Stretches {
  static constexpr i64 length = 512;

  static constexpr i64 count(i64 n_samples) { return (n_samples + length - 1) / length; }
  static TINYENC_FN Span unused(i64 stretch, i64 n_used, i64 n_samples) {
    return {greater(stretch * length, n_used), lesser((stretch + 1) * length, n_samples)};
  }
};

/// Which samples each ray has. Callers refuse bad ray indices, but cannot see them while a CUDA
/// graph replays. Then no ray has a sample, and every result is NaN.
struct Packing {
  /// Each ray's first sample, then the start of the unused end, and then whether an index was bad.
  const i64* splits;
  i64 n_rays, n_samples;

  constexpr i64 n_teams() const {
    return n_rays > Stretches::count(n_samples) ? n_rays : Stretches::count(n_samples);
  }
  TINYENC_FN bool is_bad() const { return splits[n_rays + 1] != 0; }
  /// What a sum starts from, and what the unused end gets.
  TINYENC_FN float blank() const { return is_bad() ? not_a_number() : 0; }
  TINYENC_FN i64 split(i64 ray) const {
    return is_bad() ? 0 : lesser(greater(splits[ray], i64(0)), n_samples);
  }
  TINYENC_FN Span samples(i64 ray) const { return {split(ray), split(ray + 1)}; }

  /// Clears this team's share of the unused end, in an array that may be absent.
  template <class Team, class Real>
  TINYENC_FN void clear(Team team, i64 index, Real* array, i64 width = 1) const {
    if (!array || index >= Stretches::count(n_samples)) return;
    const Span unused = Stretches::unused(index, split(n_rays), n_samples);
    const Real value = blank();
    for (i64 i = unused.begin * width + team.lane; i < unused.end * width; i += Team::size) {
      array[i] = value;
    }
  }
};

/// Makes the splits of a `Packing`, in an array of zeros.
template <class>
struct FindSplits {
  const i64* ray_indices;
  i64* splits;
  i64 n_rays, n_samples;

  constexpr i64 n_teams() const { return n_samples > n_rays ? n_samples : n_rays + 1; }

  template <class Team>
  TINYENC_FN void run(Team, i64 i) const {
    if (i <= n_rays) {
      splits[i] = bisect(n_samples, [&](i64 at) { return u64(ray_indices[at]) >= u64(i); });
    }
    if (i >= n_samples) return;
    const i64 ray = ray_indices[i];
    const bool is_in_order = i == 0 || u64(ray_indices[i - 1]) <= u64(ray);
    if (!is_in_order || ray < no_ray || ray >= n_rays) splits[n_rays + 1] = 1;
  }
};

/// Gives the middle of each sample, and its ray's direction.
template <class Real>
struct PlaceSamples {
  const Real *origins, *directions, *t_starts, *t_ends;
  const i64* ray_indices;
  Real *points, *sample_directions;
  i64 n_rays, n_samples;

  constexpr i64 n_teams() const { return n_samples; }

  template <class Team>
  TINYENC_FN void run(Team, i64 i) const {
    const i64 ray = ray_indices[i];
    const Real middle = (t_starts[i] + t_ends[i]) * Real(0.5);
    const Real blank = ray == no_ray ? 0 : not_a_number();
    // The unused end looks along z from the origin, so that a field stays finite there.
    Real point[3] = {blank, blank, blank}, direction[3] = {blank, blank, blank + 1};
    if (u64(ray) < u64(n_rays)) {
      for (int axis = 0; axis < 3; ++axis) {
        direction[axis] = directions[3 * ray + axis];
        point[axis] = origins[3 * ray + axis] + middle * direction[axis];
      }
    }
    for (int axis = 0; axis < 3; ++axis) {
      points[3 * i + axis] = point[axis];
      sample_directions[3 * i + axis] = direction[axis];
    }
  }
};

/// Where a pass puts the samples that it selects. The pass runs twice: first it counts each ray's
/// samples, and once the caller has summed the counts, it writes the rays that fit.
template <class Real>
struct Selection {
  i64* counts;
  /// The first run says which rays are sound, and the second which of those also fit.
  bool* kept;
  /// The running sum of `counts`. It is null in the first run.
  const i64* totals;
  i64* ray_indices;
  Real *t_starts, *t_ends;
  i64 n_rays, capacity;

  constexpr i64 n_teams() const { return Packing{nullptr, n_rays, capacity}.n_teams(); }
  TINYENC_FN bool is_writing() const { return totals != nullptr; }

  TINYENC_FN void write(i64 place, i64 ray, Real t_start, Real t_end) const {
    ray_indices[place] = ray;
    t_starts[place] = t_start;
    t_ends[place] = t_end;
  }

  /// Runs walk(places) if there is anything to do for this ray. It gives the number of samples, or
  /// -1 for a ray that is not sound. In the second run it also writes them to `places`.
  template <class Team, class Walk>
  TINYENC_FN void select(Team team, i64 ray, Walk walk) const {
    if (is_writing() && ray < Stretches::count(capacity)) clear_stretch(team, ray);
    if (ray >= n_rays) return;
    Span places = {0, 0};
    if (is_writing()) {
      places = {totals[ray] - counts[ray], totals[ray]};
      if (places.end > capacity && team.lane == 0) kept[ray] = false;
      if (places.end > capacity || places.begin == places.end) return;
    }
    const i64 count = walk(places);
    if (is_writing() || team.lane != 0) return;
    counts[ray] = greater(count, i64(0));
    kept[ray] = count >= 0;
  }

 private:
  template <class Team>
  TINYENC_FN void clear_stretch(Team team, i64 stretch) const {
    const i64 n_fitting = bisect(n_rays, [&](i64 ray) { return totals[ray] > capacity; });
    const Span unused = Stretches::unused(stretch, n_fitting ? totals[n_fitting - 1] : 0, capacity);
    for (i64 i = unused.begin + team.lane; i < unused.end; i += Team::size) write(i, no_ray, 0, 0);
  }
};

/// How many of the lanes before this one have their bit set.
template <class Team>
TINYENC_FN int rank_in(Team team, u32 bits) {
  return count_bits(bits & ((1u << team.lane) - 1));
}

}  // namespace tinyenc::math::rays
