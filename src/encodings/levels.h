// What the encodings with levels share.
#pragma once

#include "config/part.h"

namespace tinyenc::encodings {

inline constexpr int max_grid_levels = 128, max_grid_features = 64;
/// The most features that a row has in tiny-cuda-nn.
inline constexpr int max_narrow_features = 8;

Setting<std::int64_t> read_n_levels(Reader& reader, int fallback, int most);
Setting<std::int64_t> read_n_features(Reader& reader, int fallback, int most);

/// It holds two numbers in order, unless it was left out with no `fallback`, or refused.
Setting<std::vector<float>> read_initial_range(
    Reader& reader, const char* about = "The range of the initial parameters. Not in tiny-cuda-nn.",
    Value fallback = std::vector{InitialRange().low, InitialRange().high});
/// For a config with no errors. Only a range that is not the default is canonical.
InitialRange keep_initial_range(Reader& reader, const Setting<std::vector<float>>& setting);

struct LevelFields {
  Setting<std::int64_t> n_levels, n_features, log2_hashmap_size;
  /// The place of the table's first level in the report's survey and revision.
  int first_level;

  /// Also resolves the aliases that give the total width.
  LevelFields(Reader& reader, int max_levels, int max_features);
};

/// per_level_scale^level, rounded at the same steps as in tiny-cuda-nn: a level's size can hang on
/// the last bit. The functions run in float64, where every platform rounds to the same float32.
float growth(float per_level_scale, int level);

template <class Math>
typename Math::Level constants_of_level(const TableLeaf& leaf, int level) {
  return unpack_struct<typename Math::Level>(&leaf.level_constants[level * leaf.words_per_level()]);
}

/// Notes an error if a list that is given has the wrong length.
bool check_length(Reader& reader, const Setting<std::vector<float>>& list, std::int64_t length,
                  const char* reason);

}  // namespace tinyenc::encodings
