#include "cpu/neighbor_search.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "core/integers.h"
#include "cpu/thread_pool.h"

namespace tinyenc::cpu {
namespace {

using Vector = PointTree::Vector;
using Box = PointTree::Box;

constexpr std::int64_t max_leaf_points = 16, rows_per_task = 256;

Vector row_of(const ConstView& view, std::int64_t row) {
  Vector vector;
  for (int k = 0; k < 3; ++k) {
    const std::int64_t at = row * view.point_stride + k * view.feature_stride;
    vector[k] = view.dtype == DType::Float64 ? static_cast<const double*>(view.data)[at]
                                             : static_cast<const float*>(view.data)[at];
  }
  return vector;
}

/// Calls visit(0) to visit(n_rows - 1).
template <class Visit>
void for_each_row(std::int64_t n_rows, int n_threads, Visit visit) {
  parallel_for(divide_up(n_rows, rows_per_task), n_threads, [&](std::int64_t task) {
    const std::int64_t end = std::min(n_rows, (task + 1) * rows_per_task);
    for (std::int64_t row = task * rows_per_task; row < end; ++row) visit(row);
  });
}

/// All that lies within half an extent of a centre, along each axis.
class Ball {
 public:
  Ball(const Vector& center, const Vector& extent, Metric metric)
      : center_(center), metric_(metric) {
    // The longest axis is scaled by a power of two, so a point exactly on a round ball stays on it.
    int exponent;
    const double diameter = std::frexp(std::ranges::max(extent), &exponent);
    for (int k = 0; k < 3; ++k) {
      scale_[k] = std::min(diameter / extent[k], std::numeric_limits<double>::max());
    }
    limit_ = metric == Metric::L2 ? diameter * diameter / 4 : diameter / 2;
  }

  const Vector& center() const { return center_; }

  bool holds(const Vector& point) const {
    return reaches([&](int k) { return std::abs(point[k] - center_[k]); });
  }
  bool holds(const Box& box) const {
    return reaches(
        [&](int k) { return std::max(center_[k] - box.low[k], box.high[k] - center_[k]); });
  }
  bool touches(const Box& box) const {
    return reaches(
        [&](int k) { return std::max({box.low[k] - center_[k], center_[k] - box.high[k], 0.}); });
  }
  bool is_centered_in(const Box& box) const {
    const auto is_inside = [&](int k) {
      return box.low[k] <= center_[k] && center_[k] <= box.high[k];
    };
    return is_inside(0) && is_inside(1) && is_inside(2);
  }

 private:
  template <class Gap>
  bool reaches(Gap gap) const {
    const double x = gap(0) * scale_[0], y = gap(1) * scale_[1], z = gap(2) * scale_[2];
    if (metric_ == Metric::L2) return x * x + y * y + z * z <= limit_;
    return (metric_ == Metric::L1 ? x + y + z : std::max({x, y, z})) <= limit_;
  }

  Vector center_, scale_;
  Metric metric_;
  double limit_;
};

}  // namespace

PointTree::PointTree(ConstView points, const Vector& typical_extent, int n_threads) {
  points_.reserve(points.n_points);
  for (std::int32_t i = 0; i < points.n_points; ++i) {
    points_.push_back({row_of(points, i), i});
    interruption_point(8);
  }
  if (points_.empty()) return;
  const auto n_leaves = std::bit_ceil<std::uint64_t>(divide_up(points.n_points, max_leaf_points));
  boxes_.resize(2 * n_leaves);
  for (std::int64_t first = 1; first < std::ssize(boxes_); first *= 2) {
    const std::int64_t n_tasks = std::min(first, divide_up(points.n_points, 1 << 12));
    parallel_for(n_tasks, n_threads, [&](std::int64_t task) {
      for (auto i = first * task / n_tasks; i < first * (task + 1) / n_tasks; ++i) {
        build(first + i, typical_extent);
      }
    });
  }
}

std::vector<std::int32_t> PointTree::order() const {
  std::vector<std::int32_t> indices(points_.size());
  std::ranges::transform(points_, indices.begin(), &Point::index);
  return indices;
}

std::pair<std::int64_t, std::int64_t> PointTree::range_of(std::int64_t node) const {
  const int depth = std::bit_width<std::uint64_t>(node) - 1;
  const std::int64_t place = node - (std::int64_t{1} << depth), size = std::ssize(points_);
  return {size * place >> depth, size * (place + 1) >> depth};
}

void PointTree::build(std::int64_t node, const Vector& typical_extent) {
  const auto [begin, end] = range_of(node);
  Box box{points_[begin].position, points_[begin].position};
  for (std::int64_t i = begin; i < end; ++i) {
    for (int k = 0; k < 3; ++k) {
      box.low[k] = std::min(box.low[k], points_[i].position[k]);
      box.high[k] = std::max(box.high[k], points_[i].position[k]);
    }
  }
  boxes_[node] = box;
  interruption_point(32 * (end - begin));
  if (is_leaf(node)) return;
  const auto width = [&](int k) { return (box.high[k] - box.low[k]) / typical_extent[k]; };
  const int axis = std::max({0, 1, 2}, [&](int a, int b) { return width(a) < width(b); });
  std::uint16_t n_compared = 0;
  std::nth_element(points_.begin() + begin, points_.begin() + range_of(2 * node).second,
                   points_.begin() + end, [&](const Point& a, const Point& b) {
                     if (++n_compared == 0) interruption_point(1 << 18);
                     return a.position[axis] < b.position[axis];
                   });
}

template <class Visit>
void PointTree::search(const NeighborQuery& query, Visit visit) const {
  if (points_.empty()) return;
  for_each_row(query.centers.n_points, query.n_threads, [&](std::int64_t turn) {
    const std::int64_t center = query.order[turn];
    const Ball ball(row_of(query.centers, center), row_of(query.extents, center), query.metric);
    std::array<std::int64_t, 64> pending;
    pending[0] = 1;
    std::int64_t work = 0;
    for (int n_pending = 1; n_pending > 0; work += 32) {
      const std::int64_t node = pending[--n_pending];
      const Box& box = boxes_[node];
      if (!ball.touches(box)) continue;
      const bool may_skip = query.skips_coincident && ball.is_centered_in(box);
      if (may_skip && box.low == box.high) continue;
      const auto [begin, end] = range_of(node);
      const std::span<const Point> points(points_.data() + begin, end - begin);
      if (!may_skip && ball.holds(box)) {
        visit(center, points);
      } else if (is_leaf(node)) {
        for (const Point& point : points) {
          if (may_skip && point.position == ball.center()) continue;
          if (ball.holds(point.position)) visit(center, std::span(&point, 1));
        }
      } else {
        pending[n_pending++] = 2 * node + 1;
        pending[n_pending++] = 2 * node;
      }
    }
    interruption_point(work);
  });
}

void PointTree::count(const NeighborQuery& query, std::span<std::int64_t> row_splits) const {
  std::vector<std::atomic<std::int32_t>> counts(row_splits.size() - 1);
  search(query, [&](std::int64_t center, std::span<const Point> points) {
    if (query.has_rows_of_points) {
      for (const Point& point : points) counts[point.index].fetch_add(1, std::memory_order_relaxed);
      interruption_point(8 * points.size());
    } else {
      counts[center].fetch_add(points.size(), std::memory_order_relaxed);
    }
  });
  row_splits[0] = 0;
  for (std::size_t row = 0; row < counts.size(); ++row) {
    row_splits[row + 1] = row_splits[row] + counts[row];
  }
}

void PointTree::list(const NeighborQuery& query, std::span<const std::int64_t> row_splits,
                     std::int32_t* indices) const {
  std::vector<std::atomic<std::int32_t>> counts(row_splits.size() - 1);
  const auto append = [&](std::int64_t row, std::int32_t index) {
    const std::int64_t at = row_splits[row] + counts[row].fetch_add(1, std::memory_order_relaxed);
    // A row can overflow only if another thread has moved the centres since they were counted.
    if (at < row_splits[row + 1]) indices[at] = index;
  };
  search(query, [&](std::int64_t center, std::span<const Point> points) {
    for (const Point& point : points) {
      query.has_rows_of_points ? append(point.index, center) : append(center, point.index);
    }
    interruption_point(8 * points.size());
  });
  for_each_row(std::ssize(counts), query.n_threads, [&](std::int64_t row) {
    std::sort(indices + row_splits[row], indices + row_splits[row + 1]);
    interruption_point(32 * (row_splits[row + 1] - row_splits[row]));
  });
}

}  // namespace tinyenc::cpu
