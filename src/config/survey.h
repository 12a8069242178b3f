// What the parts of a model say of themselves to the code that reads and writes files. Each says it
// while the factory reads it, so a part that holds others needs to know nothing of this.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "config/value.h"
#include "tinyenc/encoding.h"

namespace tinyenc::config {

/// Where one config can mean two tables. A type of table that is never in doubt leaves it as it is.
struct LevelNote {
  std::string table;  ///< the path of its table's config
  bool has_given_scale = false;
  /// The scale that another machine may compute, if that changes the level's size.
  std::optional<float> other_scale = {};
  std::int64_t other_extra_params = 0;
  /// Whether tiny-cuda-nn before 2.0 picked other rows, and whether the config says to do so too.
  bool has_other_indexing = false;
  std::optional<bool> given_legacy_indexing = {};
};

struct Survey {
  std::vector<LevelNote> levels;
  bool has_domain = false;  ///< which a plan cannot tell, if its box changes nothing
  /// The parts that get no inputs, and so are left out without being read.
  int n_dropped_parts = 0;
  /// The path of each key without which tiny-cuda-nn computes something else, and that it lacks.
  std::vector<std::string> keys_of_our_own;
};

/// Changes to levels, by their place in `Encoding::levels`. A table takes those that it has keys
/// for.
struct Revision {
  std::map<int, float> scales = {};
  std::set<int> legacy_indexing = {};
};

/// Reads an encoding's config and, unless it is null, a network's. Throws `ConfigError`.
Survey survey(int n_inputs, const Value& encoding, const Value& network);

/// The same encoding, with the changes in its canonical config. Throws `ConfigError`.
Encoding revised(const Encoding& encoding, Revision revision);

}  // namespace tinyenc::config
