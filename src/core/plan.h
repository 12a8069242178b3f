// What the factory hands to the back ends: an encoding, flattened into leaves.
#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <vector>

#include "core/math_id.h"
#include "tinyenc/encoding.h"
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
  std::int64_t first_input = 0;
  std::int64_t first_output = 0;
  math::Lod lod = math::Lod::None;  ///< its ratio is the input after the leaf's own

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
  std::int64_t first_input = 0;
  std::int64_t first_output = 0;

  template <class Math>
  FixedLeaf(const Math& maths, int groups, LeafFacts (*describe)(const FixedLeaf&))
      : math(id_of(maths)),
        settings(pack_structs(std::span(&maths, 1))),
        group_inputs(Math::n_inputs),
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
};

/// Between them, the members write every output exactly once. None is 0 wide.
struct Plan {
  std::vector<TableLeaf> tables;
  std::vector<FixedLeaf> fixed;  ///< in the order of their outputs
  std::vector<Reduction> reductions;
};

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

  static const EncodingDescription& of(const Encoding& encoding) { return *encoding.description_; }
  static Encoding wrap(EncodingDescription description) {
    return Encoding(std::make_shared<const EncodingDescription>(std::move(description)));
  }
};

}  // namespace tinyenc
