#pragma once

#include <string>
#include <vector>

#include "core/plan.h"

namespace tinyenc::cuda {

/// One instantiation of a template in kernels/: `entry<Constants>(Arguments<Constants>)`.
/// It holds only numbers and our own names, so no text of a user's can reach the compiler.
struct Kernel {
  struct Constant {
    const char* name;
    std::int64_t value;

    template <class Value>
    Constant(const char* name_, Value value_)
        : name(name_), value(static_cast<std::int64_t>(value_)) {}
  };

  struct Leaf {
    MathId math;
    const Words& settings;
    std::int64_t first_input = 0, first_output = 0, n_groups = 1;
  };

  const char* header;
  const char* entry;
  int block_size;
  std::vector<Constant> constants;
  std::vector<Leaf> leaves = {};

  /// What profilers, logs and the cache call it.
  std::string name() const;
  /// Equal for equal sources, and much quicker to make.
  std::string key() const;
  std::string source() const;
};

}  // namespace tinyenc::cuda
