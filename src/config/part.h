// What a file in src/encodings/ is written against: it reads its fields and gives a `Part`.
#pragma once

#include <algorithm>
#include <optional>

#include "config/family.h"
#include "config/input_path.h"
#include "config/limits.h"
#include "core/leaf_facts.h"
#include "core/plan.h"

namespace tinyenc::config {

/// The inputs on offer. When they are a guess, an encoding takes the nearest count that suits it.
struct Inputs {
  int count;
  bool is_guess = false;
  bool needs_levels = false;  ///< whether only a Grid or a Permuto may take them in the end

  /// A list with a value for each input settles a count that is only a guess.
  void settle(const Numbers& each) {
    if (!is_guess || !each.is_list) return;
    count = std::min(int(each.values.size()), max_inputs);
    is_guess = false;
  }
};

/// An encoding before it has a place: one leaf, several parts, or nothing.
struct Part {
  enum class Join { Concatenation, Sum, Product };

  int n_inputs = 0;
  std::int64_t width = 0;  ///< without `padding`
  std::int64_t alignment = 1;
  std::uint64_t n_params = 0;
  std::optional<TableLeaf> table;  ///< its levels' offsets count from 0
  std::optional<FixedLeaf> fixed;
  bool pads_in_front = false;
  std::vector<Part> parts;
  Join join = Join::Concatenation;

  // Set by whatever holds this part.
  std::vector<Box> boxes;   ///< of the Domains around it, from the outermost
  std::vector<int> picked;  ///< which inputs of a Composite it takes
  std::int64_t padding = 0;

  /// No outputs; also what a reader gives after an error.
  explicit Part(int n_inputs = 0);
  explicit Part(FixedLeaf leaf);
  explicit Part(TableLeaf leaf);
  Part(Part&&) noexcept;
  ~Part();

  /// Pads so that, starting at output `start`, the part ends at a multiple of `multiple`.
  void pad_to(std::int64_t multiple, std::int64_t start = 0);
  /// For points from which `origin`, with a value for each input, has been subtracted.
  Plan flatten(std::span<const double> origin) const;
};

struct Kind {
  Otype otype;
  Part (*read)(Reader& reader, Inputs inputs);
};

/// Reads any encoding that `inputs` allows.
Part read_encoding(Reader& reader, Inputs inputs);

/// Reads an encoding that lies inside no other. `n_inputs` is 0 if that count was refused.
Part read_whole_encoding(Reader& reader, int n_inputs);

/// A valid part as an `Encoding`, padded to a multiple of `alignment`.
Encoding finished(Part& part, Reader& reader, int n_inputs, std::int64_t alignment,
                  std::vector<Diagnostic> warnings = {});

/// The number of inputs, within the range that the encoding supports even if that is an error.
int take_inputs(Reader& reader, Inputs inputs, int low = 1, int high = max_inputs);

/// Notes an error if there are too many. A double, since the count can be far past 2^64.
bool check_n_params(Reader& reader, double n_params, const char* remedy);

}  // namespace tinyenc::config

namespace tinyenc::encodings {

using namespace config;

#define TINYENC_DECLARE(Name) Kind Name();
TINYENC_ENCODINGS(TINYENC_DECLARE, TINYENC_DECLARE, TINYENC_DECLARE)
#undef TINYENC_DECLARE

}  // namespace tinyenc::encodings
