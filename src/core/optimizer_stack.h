// An optimizer's config as data.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tinyenc/math/optimizer.h"

namespace tinyenc {

/// One optimizer of a config. A stack lists them outermost first, as the config does.
struct OptimizerNode {
  math::Schedule schedule = {};
  math::RuleSettings for_matrices = {}, for_tables = {};
  float alpha = 0;             ///< Lookahead's
  std::uint64_t n_params = 0;  ///< the share of an entry of a Composite
  std::string path = {};       ///< such as "optimizer.nested"
};

using OptimizerStack = std::vector<OptimizerNode>;

}  // namespace tinyenc
