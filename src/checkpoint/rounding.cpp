#include "checkpoint/rounding.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "cpu/interruption.h"

namespace tinyenc::checkpoint {
namespace {

constexpr std::size_t n_codes = 256;

float value_between(double low, double high, int step) {
  return float(step == codes_per_mark ? high : low + (high - low) * step / codes_per_mark);
}

int step_between(double low, double high, double value) {
  return high > low ? int((value - low) / (high - low) * codes_per_mark + 0.5) : 0;
}

/// Values that are next to each other in order of size.
struct Cluster {
  std::span<float> values;
  float low, high;

  explicit Cluster(std::span<float> members) : values(members), low(members[0]), high(low) {
    for (const float value : values) low = std::min(low, value), high = std::max(high, value);
  }

  double spread() const { return values.size() * (double(high) - low) * (double(high) - low); }
};

/// Halves the range of the most spread cluster, again and again. So an outlier or a gap soon lies
/// at the end of one, and so does every value if there are no more different ones than codes.
std::vector<Cluster> clusters_of(std::span<float> values) {
  std::vector<Cluster> clusters = {Cluster(values)};
  while (clusters.size() < n_codes) {
    const auto widest = std::ranges::max_element(clusters, {}, &Cluster::spread);
    if (widest->low == widest->high) break;
    const std::span<float> members = widest->values;
    cpu::interruption_point(members.size());
    const double middle = (double(widest->low) + widest->high) / 2;
    const std::size_t n_upper =
        std::ranges::partition(members, [&](float value) { return value <= middle; }).size();
    *widest = Cluster(members.last(n_upper));
    clusters.insert(widest, Cluster(members.first(members.size() - n_upper)));
  }
  return clusters;
}

/// An end of a cluster, where a mark may go.
struct Place {
  float value;
  /// How many values are known to be less than this one, and how many to be no greater.
  std::size_t n_below, n_up_to;
};

std::vector<Place> places_in(const std::vector<Cluster>& clusters) {
  std::vector<Place> places;
  std::size_t n_before = 0;
  for (const auto& [values, low, high] : clusters) {
    const std::size_t n_through = n_before + values.size();
    if (low < high) places.push_back({low, n_before, n_before + 1});
    places.push_back({high, low < high ? n_through - 1 : n_before, n_through});
    n_before = n_through;
  }
  return places;
}

/// Estimates the squared error of the values between two marks, up to a constant factor.
double error_between(const Place* first, const Place* last) {
  const double low = first->value, high = last->value;
  for (const Place* place = first + 1; place <= last; ++place) {
    const bool has_unknown_values = place->n_below > place[-1].n_up_to;
    if (has_unknown_values ||
        value_between(low, high, step_between(low, high, place->value)) != place->value) {
      return (last->n_below - first->n_up_to) * (high - low) * (high - low);
    }
  }
  return 0;
}

/// Picks the marks with the least error by dynamic programming. The extremes are always marks.
Scale best_scale(const std::vector<Place>& places) {
  // For a mark of each number at a place: the least error below it, and the previous mark's place.
  struct Best {
    std::array<double, marks_per_scale> error = {};
    std::array<std::size_t, marks_per_scale> previous = {};
  };
  std::vector<Best> best(places.size());
  for (std::size_t last = 1; last < places.size(); ++last) {
    best[last].error.fill(INFINITY);
    for (std::size_t first = 0; first < last; ++first) {
      const double between = error_between(&places[first], &places[last]);
      for (int mark = 1; mark < marks_per_scale; ++mark) {
        const double error = best[first].error[mark - 1] + between;
        if (error >= best[last].error[mark]) continue;
        best[last].error[mark] = error;
        best[last].previous[mark] = first;
      }
    }
  }
  Scale scale;
  std::size_t place = places.size() - 1;
  for (int mark = marks_per_scale - 1; mark >= 0; --mark) {
    scale[mark] = places[place].value;
    place = best[place].previous[mark];
  }
  return scale;
}

}  // namespace

Scale round_to_codes(std::span<const float> values, std::uint8_t* codes) {
  std::vector<float> reordered(values.begin(), values.end());
  const Scale scale = best_scale(places_in(clusters_of(reordered)));
  for (const float value : values) {
    int mark = 0;
    for (int next = 1; next + 1 < marks_per_scale; ++next) mark += value > scale[next];
    *codes++ =
        std::uint8_t(mark * codes_per_mark + step_between(scale[mark], scale[mark + 1], value));
  }
  return scale;
}

void restore(const Scale& scale, std::span<const std::uint8_t> codes, float* values) {
  std::array<float, n_codes> value_of;
  for (std::size_t code = 0; code < n_codes; ++code) {
    const int mark = std::min(int(code) / codes_per_mark, marks_per_scale - 2);
    value_of[code] = value_between(scale[mark], scale[mark + 1], int(code) - mark * codes_per_mark);
  }
  for (const std::uint8_t code : codes) *values++ = value_of[code];
}

}  // namespace tinyenc::checkpoint
