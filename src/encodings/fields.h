// Fields that several encodings have.
#pragma once

#include "config/part.h"

namespace tinyenc::encodings {

inline Setting<std::int64_t> read_n_frequencies(Reader& reader) {
  return reader.integer({.key = "n_frequencies",
                         .about = "The number of octaves for each input.",
                         .fallback = 12,
                         .low = 1,
                         .high = 64});
}

inline Setting<std::int64_t> read_n_bins(Reader& reader, int fallback) {
  return reader.integer({.key = "n_bins",
                         .about = "The number of bins for each input.",
                         .fallback = fallback,
                         .low = 1,
                         .high = 1024,
                         .is_power_of_two = true});
}

}  // namespace tinyenc::encodings
