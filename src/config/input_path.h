// Follows a point's coordinates from the whole encoding down to a leaf, to give the leaf its map.
#pragma once

#include <span>
#include <vector>

#include "core/plan.h"

namespace tinyenc::config {

/// A Domain's box. It acts on a part's first inputs, one for each axis.
struct Box {
  math::Outside outside;
  std::vector<math::BoxAxis> axes;
};

/// The inputs that one part gets: which columns they are, and what has been done to them.
class InputPath {
 public:
  /// All the columns of a point, from which `origin` has been subtracted.
  explicit InputPath(std::span<const double> origin);

  InputPath picking(std::span<const int> inputs) const;
  InputPath picking(int first, int count) const;
  InputPath through(const Box& box) const;

  /// Whether these are adjacent columns in order, to which nothing has been done.
  bool is_plain_range() const;
  /// Where a leaf that takes all these inputs finds them.
  LeafInputs for_leaf() const;

 private:
  struct Input {
    int column;
    /// Shifts and scales with nothing between them are joined in float64, and applied as one.
    math::BoxAxis pending;
  };

  /// A box that clamps or contracts, with the inputs as they reach it.
  struct Stage {
    math::Outside outside;
    std::vector<Input> inputs;
  };

  InputPath() = default;

  std::vector<Input> inputs_;
  std::vector<Stage> stages_;
};

/// For each column of a point, the lower corner of the narrowest box that it first meets on the way
/// to any leaf, or else 0. Float32 holds a point near there best as its distance from that corner.
/// A box near 0 keeps 0, since its points can be smaller than that distance, and other leaves may
/// read them.
std::vector<double> origin_of(const Plan& plan, int n_columns);

}  // namespace tinyenc::config
