// What the readers of the optimizers share.
#pragma once

#include "config/training.h"

namespace tinyenc::optimizers {

using config::Bounds;
using config::Reader;

/// Each of these reads a field and adds it to the canonical form.
inline float keep_real(Reader& reader, const char* key, float fallback, Bounds bounds,
                       const char* about) {
  const auto setting =
      reader.real({.key = key, .about = about, .fallback = fallback, .bounds = bounds});
  reader.keep(setting);
  return setting.value;
}

inline std::uint32_t keep_count(Reader& reader, const char* key, int fallback, int low,
                                const char* about) {
  const auto setting =
      reader.integer({.key = key, .about = about, .fallback = fallback, .low = low});
  reader.keep(setting);
  return static_cast<std::uint32_t>(setting.value);
}

inline bool keep_boolean(Reader& reader, const char* key, bool fallback, const char* about) {
  const auto setting = reader.boolean({.key = key, .about = about, .fallback = fallback});
  reader.keep(setting);
  return setting.value;
}

/// Reads the fields of Adam, SGD or Novograd.
void read_rule(Reader& reader, OptimizerNode& node);
/// Reads the fields of an optimizer that wraps another, except for "nested".
void read_wrapper(Reader& reader, OptimizerNode& node);

}  // namespace tinyenc::optimizers
