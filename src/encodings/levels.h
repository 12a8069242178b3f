// What the encodings with levels share.
#pragma once

#include "config/part.h"

namespace tinyenc::encodings {

struct LevelFields {
  Setting<std::int64_t> n_levels, n_features, log2_hashmap_size;
  /// The place of the table's first level in the report's survey and revision.
  int first_level;

  /// Also resolves the aliases that give the total width.
  LevelFields(Reader& reader, int max_levels);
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
