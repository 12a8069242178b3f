// What the factory hands to the back ends: an encoding, flattened into leaves.
#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <vector>

#include "core/math_id.h"
#include "core/operands.h"
#include "tinyenc/encoding.h"
#include "tinyenc/math/input_map.h"
#include "tinyenc/math/lod.h"

namespace tinyenc {

/// Plain structs as 32-bit words. Their type is erased, so that one back end serves every maths.
using PackedStructs = std::vector<std::uint32_t>;

template <class Plain>
PackedStructs pack_structs(std::span<const Plain> items) {
  PackedStructs words(items.size_bytes() / sizeof(std::uint32_t));
  std::memcpy(words.data(), items.data(), items.size_bytes());
  return words;
}

template <class Plain>
Plain unpack_struct(const std::uint32_t* words) {
  Plain item;
  std::memcpy(&item, words, sizeof item);
  return item;
}

struct LeafFacts;

/// Where a leaf finds its `count` inputs: in the columns from `first` on, or else through a map.
struct LeafInputs {
  std::int64_t first = 0, count = 0;
  PackedStructs map_words = {};

  bool is_mapped() const { return !map_words.empty(); }
  math::StoredInputMap map() const { return {{map_words.data()}}; }
  bool is_curved() const { return is_mapped() && map().is_curved(); }

  /// What the leaf's loops get of the points, or of an array like them. A map gets all of it.
  template <class Void>
  BasicView<Void> part_of(BasicView<Void> x) const {
    return is_mapped() ? x : columns(x, first, count);
  }
};

/// The range that a table's initial parameters are spread over.
struct InitialRange {
  float low = -1e-4f, high = 1e-4f;

  bool operator==(const InitialRange&) const = default;
};

/// A trainable encoding. It writes levels.size() * n_features outputs from `first_output` on.
struct TableLeaf {
  MathId math;
  PackedStructs settings;
  PackedStructs level_constants;  ///< one `Math::Level` a level
  int n_inputs;
  int n_corners;
  bool has_corner_pairs;
  bool is_curved;
  int n_features;
  std::vector<Level> levels;  ///< their offsets count from the start of all the parameters
  LeafFacts (*describe)(const TableLeaf&);
  LeafInputs inputs = {};  ///< its own, and then the ratio of a level of detail
  std::int64_t first_output = 0;
  math::Lod lod = math::Lod::None;
  InitialRange initial_range = {};

  template <class Math>
  TableLeaf(const Math& maths, const std::vector<typename Math::Level>& constants,
            std::vector<Level> table_levels, LeafFacts (*describe)(const TableLeaf&))
      : math(id_of(maths)),
        settings(pack_structs(std::span(&maths, 1))),
        level_constants(pack_structs(std::span(constants))),
        n_inputs(maths.n_dims),
        n_corners(maths.n_corners()),
        has_corner_pairs(maths.has_corner_pairs()),
        is_curved(Math::is_curved),
        n_features(table_levels.front().n_features),
        levels(std::move(table_levels)),
        describe(describe) {}

  int n_levels() const { return static_cast<int>(levels.size()); }
  int n_active_levels(std::optional<float> max_level) const {
    int count = n_levels();
    while (max_level && count > 0 &&
           math::level_weight(math::Lod::Hard, *max_level, count - 1, n_levels()) == 0) {
      --count;
    }
    return count;
  }
  std::int64_t width() const { return std::int64_t{n_levels()} * n_features; }
  std::size_t words_per_level() const { return level_constants.size() / levels.size(); }
  std::uint64_t n_params() const {
    return levels.back().offset + levels.back().rows * n_features - levels.front().offset;
  }
};

/// An encoding without parameters, applied to `n_groups` groups of inputs in turn; or padding.
struct FixedLeaf {
  MathId math;
  PackedStructs settings;
  int group_inputs;
  int n_steps;
  int group_width;
  int n_groups;
  LeafFacts (*describe)(const FixedLeaf&);
  std::vector<float> coefficients = {};
  LeafInputs inputs = {};
  std::int64_t first_output = 0;

  template <class Math>
  FixedLeaf(const Math& maths, int groups, LeafFacts (*describe)(const FixedLeaf&))
      : math(id_of(maths)),
        settings(pack_structs(std::span(&maths, 1))),
        group_inputs(maths.n_inputs),
        n_steps(maths.n_steps()),
        group_width(maths.n_steps() * maths.step_width()),
        n_groups(groups),
        describe(describe) {}

  std::int64_t width() const { return std::int64_t{n_groups} * group_width; }
  template <class Math>
  Math settings_as() const {
    return unpack_struct<Math>(settings.data());
  }
};

struct Plan;

/// A Sum or a Product of parts that are `width` wide. Each part's outputs count from 0; its inputs
/// and parameters count from the start of the whole encoding's.
struct Reduction {
  bool is_product = false;
  std::int64_t first_output = 0;
  std::int64_t width = 0;
  std::vector<Plan> parts;
  /// Whether each part is one table, all of one shape, so that a single loop can join them.
  bool has_like_tables = false;
};

/// Between them, the members write every output exactly once. None is 0 wide.
struct Plan {
  std::vector<TableLeaf> tables;
  std::vector<FixedLeaf> fixed;  ///< in the order of their outputs
  std::vector<Reduction> reductions;
};

/// Visits the tables and the fixed leaves of a plan, and those of its reductions.
template <class Visit>
void for_each_leaf(const Plan& plan, Visit&& visit) {
  for (const TableLeaf& leaf : plan.tables) visit(leaf);
  for (const FixedLeaf& leaf : plan.fixed) visit(leaf);
  for (const Reduction& reduction : plan.reductions) {
    for (const Plan& part : reduction.parts) for_each_leaf(part, visit);
  }
}

/// What an `Encoding` holds.
struct EncodingDescription {
  std::int64_t n_input_dims = 0;
  std::int64_t n_output_dims = 0;
  std::int64_t alignment = 1;  ///< as the caller asked
  std::uint64_t n_params = 0;
  std::string canonical;
  std::vector<Diagnostic> warnings;
  Plan plan;
  std::optional<double> max_level = {};
  /// A front end that rounds float64 points to float32 first subtracts `origin`, and then runs
  /// `plan_from_origin`. Both are empty if no Domain has a corner other than 0.
  std::vector<double> origin = {};
  Plan plan_from_origin = {};
  bool is_from_origin = false;  ///< whether that has taken the place of `plan`

  static const EncodingDescription& of(const AnyModel& model) { return *model.encoding_; }
  static Encoding wrap(EncodingDescription description) {
    return Encoding(std::make_shared<const EncodingDescription>(std::move(description)));
  }
};

}  // namespace tinyenc
