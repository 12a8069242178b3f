// Chooses the instruction set at run time.
#pragma once

#include <string_view>

#include "cpu/loops.h"

namespace tinyenc::cpu {

struct Path {
  const char* name;
  const TableLoops& tables;
  const FixedLoops& fixed;
  const NetworkLoops& network;
  PatchLoop* fill_patches;
  OptimizerLoop* update_params;
};

/// The path that computes in `dtype`: the fastest, unless `select_path` chose another.
const Path& path_for(DType dtype);

/// For tests and benchmarks. Throws `std::invalid_argument` if this machine cannot run the path.
void select_path(std::string_view name);

}  // namespace tinyenc::cpu
