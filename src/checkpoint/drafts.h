// What is written for a model, a field or a trainer. A wrong argument throws
// `std::invalid_argument`.
#pragma once

#include "checkpoint/container.h"

namespace tinyenc::checkpoint {

inline constexpr int max_metadata_depth = 64;

struct ModuleView {
  Model model;
  TensorView params;
  std::string metadata;
  /// Whether to store its tables, if it has any, in 8 bits. The values must then be on the CPU.
  bool rounds_tables = false;
};

Draft draft_of(const ModuleView& module);
/// The bytes of the module's own file. It looks at no values.
std::uint64_t file_size(const ModuleView& module);
Draft draft_of(const std::map<std::string, ModuleView>& modules,
               const std::map<std::string, TensorView>& arrays, std::string_view metadata);
/// This refers to the trainer's own memory, so it must be written before the next step.
Draft draft_of(Trainer& trainer, std::string_view metadata, const Call& call);

}  // namespace tinyenc::checkpoint
