// Marching: which of a ray's intervals have their middle in an occupied cell.
//
// An interval's ends are a closed formula of its number. So the lanes of a team test consecutive
// intervals at once, and skipping some moves no later one. There are two ways to skip: over a run
// of intervals that the grid's summary rules out, and to the wall of a cell that holds many of
// them.
#pragma once

#include "tinyenc/math/rays/grid.h"
#include "tinyenc/math/rays/packing.h"

namespace tinyenc::math::rays {

/// The most intervals between a ray's near plane and where it leaves the grid. With more, float32
/// could not tell their ends apart.
inline constexpr int max_intervals = 1 << 22;

template <class Real>
inline constexpr Real epsilon = sizeof(Real) == 4 ? 0x1p-23 : 0x1p-52;

/// Intervals have the length `step` up to the knee, and from there each is exp(growth) times the
/// one before.
template <class Real>
struct Intervals {
  Real first_start, step, growth;
  int knee = max_intervals;
  Real knee_start = infinity();

  TINYENC_FN Intervals(Real near_plane, Real step_, Real cone_angle, Real growth_)
      : first_start(near_plane), step(step_), growth(growth_) {
    if (cone_angle == 0) return;
    const Real n_even = -floor((first_start - step / cone_angle) / step);
    if (!(n_even < max_intervals)) return;
    knee = int(greater(n_even, Real(0)));
    knee_start = first_start + Real(knee) * step;
  }

  TINYENC_FN Real start(int k) const {
    return k <= knee || knee == max_intervals ? first_start + Real(k) * step
                                              : knee_start * exp(Real(k - knee) * growth);
  }

  TINYENC_FN Real middle(int k) const { return (start(k) + start(k + 1)) * Real(0.5); }

  /// The number of the interval that holds t, from 0 to `max_intervals`.
  TINYENC_FN int holding(Real t) const {
    const Real k = t <= knee_start ? (t - first_start) / step : knee + log(t / knee_start) / growth;
    return k < max_intervals ? int(greater(k, Real(0))) : max_intervals;
  }
};

template <class Real>
struct Ray {
  Real origin[3], direction[3], inverse[3];
  /// More than rounding can move a point or a wall. Whatever is skipped keeps this far from a wall,
  /// so the samples are exactly those that a test of every interval finds.
  Real slack[3];

  TINYENC_FN Ray(const Real* origin_, const Real* direction_, const Box<Real>& outer) {
    for (int axis = 0; axis < 3; ++axis) {
      origin[axis] = origin_[axis];
      direction[axis] = direction_[axis];
      inverse[axis] = 1 / direction[axis];
      slack[axis] =
          8 * epsilon<Real> *
          (absolute(origin[axis]) + absolute(outer.low[axis]) + absolute(outer.high[axis]));
    }
  }

  TINYENC_FN void place(Real t, Real* x) const {
    for (int axis = 0; axis < 3; ++axis) x[axis] = origin[axis] + t * direction[axis];
  }

  TINYENC_FN bool is_sound() const {
    bool is_finite = true, moves = false;
    for (int axis = 0; axis < 3; ++axis) {
      is_finite &= absolute(origin[axis]) < infinity() && absolute(direction[axis]) < infinity();
      moves |= direction[axis] != 0;
    }
    return is_finite && moves;
  }

  /// The t at which the ray is `margin` slacks past a wall.
  TINYENC_FN Real crossing(int axis, Real wall, Real margin) const {
    return (wall - origin[axis]) * inverse[axis] + margin * slack[axis] * absolute(inverse[axis]);
  }
  TINYENC_FN bool crosses(int axis) const { return absolute(inverse[axis]) < Real(0x1p100); }

  /// Narrows [enters, leaves] to a little more than the part inside a box.
  TINYENC_FN void clip(const Box<Real>& box, Real& enters, Real& leaves) const {
    for (int axis = 0; axis < 3; ++axis) {
      const Real low = box.low[axis], high = box.high[axis];
      if (crosses(axis)) {
        enters = greater(enters, crossing(axis, inverse[axis] > 0 ? low : high, -1));
        leaves = lesser(leaves, crossing(axis, inverse[axis] > 0 ? high : low, 1));
      } else if (origin[axis] < low - slack[axis] || origin[axis] > high + slack[axis]) {
        leaves = -infinity();
      }
    }
  }
};

template <class Real>
struct March {
  Selection<Real> selection;
  const Real *origins, *directions;
  /// Each may be null. `jitter` is the part of a step by which a ray's near plane moves forward.
  const Real *t_min, *t_max, *jitter;
  OccupancyGrid<Real> grid;
  int* first_intervals;  ///< the first run notes where the second can start
  Real near_plane, far_plane, step, cone_angle, growth;

  constexpr i64 n_teams() const { return selection.n_teams(); }

  template <class Team>
  TINYENC_FN void run(Team team, i64 ray) const {
    selection.select(team, ray,
                     [&](Span places) TINYENC_LAMBDA { return walk(team, ray, places); });
  }

 private:
  using Level = typename OccupancyGrid<Real>::Level;
  using Cell = typename OccupancyGrid<Real>::Cell;

  /// The intervals that one lane checks against the summary at once.
  static constexpr int run_length = 32;

  /// A run of intervals for each lane, with a bit for those that may hold a sample.
  struct Outlook {
    int first = 0, end = 0;
    u32 promising = 0;
  };

  /// The first interval from k on that the outlook does not rule out, or else its end.
  template <class Team>
  TINYENC_FN int look_ahead(Team team, const Ray<Real>& ray, const Intervals<Real>& intervals,
                            int k, int end, Outlook& outlook, Level& level) const {
    if (k >= outlook.end) {
      const int own = k + team.lane * run_length;
      Real first[3], last[3];
      ray.place(intervals.middle(own), first);
      ray.place(intervals.middle(lesser(own + run_length, end) - 1), last);
      const bool is_promising = own < end && grid.may_be_occupied(first, last, level);
      outlook = {k, k + Team::size * run_length, team.ballot(is_promising)};
    }
    const int run = (k - outlook.first) / run_length;
    const u32 ahead = outlook.promising >> run;
    if (ahead == 0) return outlook.end;
    return greater(k, outlook.first + (run + bit_width(ahead & -ahead) - 1) * run_length);
  }

  /// A t up to which the ray, now at `t`, is sure to stay in its cell.
  TINYENC_FN Real stays_until(const Ray<Real>& ray, Real t, const Cell& cell,
                              const Level& level) const {
    if (cell.level < 0) return t;
    Real until = infinity();
    for (int axis = 0; axis < 3; ++axis) {
      if (!ray.crosses(axis)) continue;
      const bool rises = ray.inverse[axis] > 0;
      const Real wall = level.box.low[axis] + (cell.at[axis] + rises) / level.cells_per_unit[axis];
      until = lesser(until, ray.crossing(axis, wall, -1));
      if (cell.level == 0) continue;
      // The next smaller box may cut through the cell.
      const Real inner_wall = grid.boxes[6 * (cell.level - 1) + (rises ? 0 : 3) + axis];
      if (ray.crossing(axis, inner_wall, 1) >= t) {
        until = lesser(until, ray.crossing(axis, inner_wall, -1));
      }
    }
    return until;
  }

  template <class Team>
  TINYENC_FN i64 walk(Team team, i64 index, Span places) const {
    Level level = grid.level_at(grid.n_levels - 1);
    const Ray<Real> ray(origins + 3 * index, directions + 3 * index, level.box);
    // In this order of arguments, a NaN of the ray's own is what remains.
    Real from = t_min ? greater(t_min[index], near_plane) : near_plane;
    const Real to = t_max ? lesser(t_max[index], far_plane) : far_plane;
    if (jitter) from += jitter[index] * step;
    if (!ray.is_sound() || from != from || to != to) return -1;

    Real enters = from, leaves = to;
    ray.clip(level.box, enters, leaves);
    if (!(enters < leaves)) return 0;
    const Intervals<Real> intervals(from, step, cone_angle, growth);
    const int end = intervals.holding(leaves) + 2;
    const Real last_length = greater(step, leaves * cone_angle);
    if (end >= max_intervals || last_length < 2 * epsilon<Real> * absolute(leaves)) return -1;

    // A jump pays only if a cell can hold more intervals than the team tests at once.
    Real cells_per_step = 0;
    for (int axis = 0; axis < 3; ++axis) {
      cells_per_step += absolute(ray.direction[axis]) * level.cells_per_unit[axis] * last_length;
    }
    const bool jumps = cells_per_step * Team::size < Real(0.5);
    const bool looks_ahead = grid.summary && cells_per_step * run_length >= Real(0.5);
    Outlook outlook;
    const Real last_jump = leaves - 8 * epsilon<Real> * absolute(leaves);

    const bool is_writing = selection.is_writing();
    const i64 room = places.end - places.begin;
    int k = is_writing ? first_intervals[index] : greater(intervals.holding(enters) - 1, 0);
    int count = 0, first_interval = k;
    while (k < end && !(is_writing && count >= room)) {
      if (looks_ahead) {
        k = look_ahead(team, ray, intervals, k, end, outlook, level);
        if (k == outlook.end) continue;
      }
      if (count == 0) first_interval = k;
      const Real start = intervals.start(k + team.lane), stop = intervals.start(k + team.lane + 1);
      const Real middle = (start + stop) * Real(0.5);
      Real x[3];
      ray.place(middle, x);
      const Cell cell = grid.cell_at(x, level);
      const bool is_sample = cell.is_occupied && middle < to;
      const u32 samples = team.ballot(is_sample);
      if (const int rank = count + rank_in(team, samples); is_sample && rank < room) {
        selection.write(places.begin + rank, index, start, stop);
      }
      count += count_bits(samples);
      k += Team::size;
      if (!jumps) continue;

      // The intervals up to the wall of the last lane's cell are all like that lane's.
      const Real until = lesser(stays_until(ray, middle, cell, level), last_jump);
      const int n_alike = greater(team.of_last(intervals.holding(until)) - k, 0);
      if (samples >> (Team::size - 1)) {
        for (int i = team.lane; i < n_alike && count + i < room; i += Team::size) {
          selection.write(places.begin + count + i, index, intervals.start(k + i),
                          intervals.start(k + i + 1));
        }
        count += n_alike;
      }
      k += n_alike;
    }
    if (!is_writing && team.lane == 0) first_intervals[index] = first_interval;
    return count;
  }
};

}  // namespace tinyenc::math::rays
