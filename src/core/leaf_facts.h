// What a leaf says of itself to code that restates its maths: the Slang export and the portable
// route. Each encoding fills this in beside the code that builds its leaf.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace tinyenc {

/// A named value. Text is the name of an enumerator, whose enum is named like the fact.
struct Fact {
  using Integers = std::vector<std::int64_t>;
  using Reals = std::vector<double>;

  const char* name;
  std::variant<bool, std::int64_t, double, std::string, Integers, Reals> value;
};

/// Both lists are in the order of the maths' struct in python/tinyenc/export/shaders/.
struct LeafFacts {
  /// What shapes the code. A shader takes these as generic arguments.
  std::vector<Fact> settings = {};
  /// The numbers that the code reads: one list for each level of a table, else a single list.
  std::vector<std::vector<Fact>> constants = {{}};
};

}  // namespace tinyenc
