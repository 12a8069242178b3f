// How many rows a level of a Grid has, and which of them a vertex gets.
#pragma once

#include <algorithm>
#include <cmath>

#include "config/part.h"

namespace tinyenc::encodings::grid_layout {

using math::u32;
using Indexing = math::Grid::Indexing;

// In the order of their fields' choices.
enum class Storage { Hash, Dense, Tiled };
enum class Hash { CoherentPrime, Prime, ReversedPrime, Rng, BaseConvert };

struct Layout {
  int n_dims;
  Storage storage;
  Hash hash;
  bool is_legacy;
  double max_rows;
};

/// A level's scale along each axis.
using Scales = std::vector<float>;

inline double resolution_of(float scale) { return std::ceil(double{scale}) + 1; }

/// Exact up to 2^53, which is far past any size that is accepted.
inline double n_vertices(const Scales& scales) {
  double count = 1;
  for (const float scale : scales) count *= resolution_of(scale);
  return count;
}

inline double rows_of(const Layout& layout, const Scales& scales) {
  return std::min(std::ceil(n_vertices(scales) / 8) * 8, layout.max_rows);
}

/// Sets the factors of a level that is not hashed, and gives the span of its indices.
inline u32 index_densely(const Layout& layout, const Scales& scales, math::Grid::Level& level) {
  if (!layout.is_legacy && n_vertices(scales) > max_u32) return max_u32;
  u32 span = 1;
  for (int k = 0; k < layout.n_dims && (!layout.is_legacy || span <= level.rows); ++k) {
    level.factors[k] = span;
    span *= u32(resolution_of(scales[k]));
  }
  return span;
}

inline void index_by_hash(const Layout& layout, math::Grid::Level& level) {
  constexpr u32 primes[math::Grid::max_dims] = {1958374283, 2654435761, 805459861, 3674653429,
                                                2097192037, 1434869437, 2165219737};
  level.indexing = Indexing::Xor;
  std::copy_n(primes, layout.n_dims, level.factors);
  switch (layout.hash) {
    case Hash::Prime:
      break;
    case Hash::CoherentPrime:
      level.factors[0] = 1;
      break;
    case Hash::ReversedPrime:
      std::copy_n(std::rbegin(primes), layout.n_dims, level.factors);
      break;
    case Hash::Rng:
      level.indexing = Indexing::Rng;
      std::fill_n(level.factors, layout.n_dims, 1);
      break;
    case Hash::BaseConvert:
      level.indexing = Indexing::Sum;
      u32 factor = 1;
      for (int k = layout.n_dims; k-- > 0;) level.factors[k] = factor *= math::base_convert_radix;
  }
}

/// Whether tiny-cuda-nn picks other rows for a level since 2.0 than it did before.
inline bool has_other_indexing(Layout layout, const Scales& scales, u32 rows) {
  math::Grid::Level now{{}, rows, 0, Indexing::Sum, {}}, before = now;
  layout.is_legacy = false;
  const u32 span = index_densely(layout, scales, now);
  layout.is_legacy = true;
  const u32 old_span = index_densely(layout, scales, before);
  if (layout.storage == Storage::Hash) return (span > rows) != (old_span > rows);
  return !std::ranges::equal(now.factors, before.factors,
                             [&](u32 a, u32 b) { return a % rows == b % rows; });
}

}  // namespace tinyenc::encodings::grid_layout
