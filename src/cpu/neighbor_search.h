// The edges of a point convolution: the pairs of a centre and a point within half an extent of it.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "tinyenc/view.h"

namespace tinyenc::cpu {

enum class Metric { L2, L1, Linf };

/// Arrays are [n, 3], in float32 or float64. Positions are finite, and extents finite and positive.
struct NeighborQuery {
  ConstView centers, extents;
  Metric metric;
  bool skips_coincident;
  /// Whether a row of the result belongs to a point and lists centres, and not the other way round.
  bool has_rows_of_points;
  int n_threads;
  /// The index of each centre. Taking close ones in turn keeps their part of the tree in the cache.
  std::span<const std::int32_t> order;
};

/// A k-d tree. It counts the edges before it lists them, and prunes with each centre's own extents,
/// so a search needs no memory that grows with the edges besides its result.
class PointTree {
 public:
  using Vector = std::array<double, 3>;
  struct Point {
    Vector position;
    std::int32_t index;
  };
  struct Box {
    Vector low, high;
  };

  /// The tree's cells get the shape of `typical_extent`, which makes a search fastest.
  PointTree(ConstView points, const Vector& typical_extent, int n_threads);

  /// The indices of the points, with those of each cell together.
  std::vector<std::int32_t> order() const;

  /// Writes where each row begins, and where the last one ends.
  void count(const NeighborQuery& query, std::span<std::int64_t> row_splits) const;
  /// Fills the rows that `count` has laid out, each in ascending order.
  void list(const NeighborQuery& query, std::span<const std::int64_t> row_splits,
            std::int32_t* indices) const;

 private:
  /// Node 1 is the root, and node i has the children 2i and 2i + 1, with half of its points each.
  std::pair<std::int64_t, std::int64_t> range_of(std::int64_t node) const;
  bool is_leaf(std::int64_t node) const { return 2 * node >= std::ssize(boxes_); }
  void build(std::int64_t node, const Vector& typical_extent);
  /// Calls visit(centre, points) for runs of points that are all neighbours of that centre.
  template <class Visit>
  void search(const NeighborQuery& query, Visit visit) const;

  std::vector<Point> points_;
  std::vector<Box> boxes_;
};

}  // namespace tinyenc::cpu
