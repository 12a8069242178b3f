#include "encodings/levels.h"

#include <cmath>

namespace tinyenc::encodings {

Setting<std::int64_t> read_n_levels(Reader& reader, int fallback, int most) {
  return reader.integer({.key = "n_levels",
                         .about = "The number of levels, L.",
                         .fallback = fallback,
                         .low = 1,
                         .high = most});
}

Setting<std::int64_t> read_n_features(Reader& reader, int fallback, int most) {
  return reader.integer({.key = "n_features_per_level",
                         .about = "The values in a row of a level's table, F.",
                         .fallback = fallback,
                         .low = 1,
                         .high = most,
                         .is_power_of_two = true});
}

Setting<std::vector<float>> read_initial_range(Reader& reader, const char* about, Value fallback) {
  const auto [key, given, is_given] =
      reader.optional("range", {.key = "initial_range", .about = about, .fallback = fallback});
  if (!is_given && fallback.items().empty()) return {key, {}, false};
  const auto ends = reader.check_reals(is_given ? *given : fallback, reader.path_of(key), 2);
  if (!ends.empty() && ends[0] > ends[1]) {
    reader.expected(key, "the lower end first", Value(ends).json());
  }
  return {key, ends, is_given};
}

InitialRange keep_initial_range(Reader& reader, const Setting<std::vector<float>>& setting) {
  const InitialRange range{setting.value[0], setting.value[1]};
  if (range != InitialRange()) reader.keep_as_our_own(setting);
  return range;
}

LevelFields::LevelFields(Reader& reader, int max_levels, int max_features) {
  n_levels = read_n_levels(reader, 16, max_levels);
  const std::size_t n_earlier_errors = reader.n_errors();
  n_features = read_n_features(reader, 2, max_features);
  const bool are_features_known = reader.n_errors() == n_earlier_errors;

  const auto read_width = [&](const char* key, const char* about) {
    const auto width =
        reader.integer({.key = key, .about = about, .low = 1, .high = max_levels * max_features});
    reader.exclude(key, n_levels.key);
    if (width.value == 0 || !are_features_known) return key;
    const std::int64_t most = max_levels * n_features.value;
    if (width.value % n_features.value == 0 && width.value <= most) {
      n_levels.value = width.value / n_features.value;
    } else {
      reader.expected(key,
                      std::string("a multiple of ") + n_features.key + " (" +
                          str(n_features.value) + ") up to " + str(most),
                      str(width.value));
    }
    return key;
  };
  const char* width = read_width("n_features", "The total width L * F, in place of `n_levels`.");
  reader.exclude(read_width("n_grid_features", "Another name for `n_features`."), width);

  log2_hashmap_size = reader.integer({.key = "log2_hashmap_size",
                                      .about = "A hashed level has 2 to this power rows.",
                                      .fallback = 19,
                                      .high = 31});

  std::vector<LevelNote>& notes = reader.report().survey.levels;
  first_level = int(notes.size());
  notes.insert(notes.end(), n_levels.value, {reader.path_of(nullptr)});
}

float growth(float per_level_scale, int level) {
  const float exponent = float(level) * float(std::log2(double{per_level_scale}));
  return float(std::exp2(double{exponent}));
}

bool check_length(Reader& reader, const Setting<std::vector<float>>& list, std::int64_t length,
                  const char* reason) {
  const std::int64_t found = std::ssize(list.value);
  if (!list.is_given || found == length) return true;
  reader.expected(list.key, str(length) + " values, " + reason, str(found));
  return false;
}

}  // namespace tinyenc::encodings
