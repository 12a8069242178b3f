#include <algorithm>
#include <cmath>

#include "encodings/levels.h"

namespace tinyenc::encodings {
namespace {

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

/// Exact up to 2^53, which is far past any size that is accepted.
double power(double base, int exponent) {
  double result = 1;
  while (exponent-- > 0) result *= base;
  return result;
}

double resolution_of(float scale) { return std::ceil(double{scale}) + 1; }

double rows_of(const Layout& layout, float scale) {
  return std::min(std::ceil(power(resolution_of(scale), layout.n_dims) / 8) * 8, layout.max_rows);
}

/// Sets the factors of a level that is not hashed, and gives the span of its indices.
u32 index_densely(const Layout& layout, u32 resolution, math::Grid::Level& level) {
  if (!layout.is_legacy && power(resolution, layout.n_dims) > max_u32) return max_u32;
  u32 span = 1;
  for (int k = 0; k < layout.n_dims && (!layout.is_legacy || span <= level.rows); ++k) {
    level.factors[k] = span;
    span *= resolution;
  }
  return span;
}

void index_by_hash(const Layout& layout, math::Grid::Level& level) {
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
bool has_other_indexing(Layout layout, u32 resolution, u32 rows) {
  math::Grid::Level now{0, rows, 0, Indexing::Sum, {}}, before = now;
  layout.is_legacy = false;
  const u32 span = index_densely(layout, resolution, now);
  layout.is_legacy = true;
  const u32 old_span = index_densely(layout, resolution, before);
  if (layout.storage == Storage::Hash) return (span > rows) != (old_span > rows);
  return !std::ranges::equal(now.factors, before.factors,
                             [&](u32 a, u32 b) { return a % rows == b % rows; });
}

/// How far another machine's scale may lie. An error of one step in per_level_scale is `level`
/// steps.
double rounding_of(float scale, int level) { return (scale + 1.0) * 4 * (level + 1) * 0x1p-23; }

/// The nearest scale that has the other resolution, if another machine could compute that.
std::optional<float> other_rounding(float scale, int level) {
  const float whole = std::round(scale);
  if (level == 0 || std::abs(scale - whole) > rounding_of(scale, level)) return std::nullopt;
  return scale > whole ? whole : std::nextafter(whole, INFINITY);
}

struct GridFields {
  Setting<Picked> type;
  LevelFields levels;
  Setting<std::int64_t> base_resolution, finest_resolution;
  Setting<float> per_level_scale;
  Setting<Picked> interpolation, hash;
  Setting<std::vector<float>> level_scales;
  Setting<bool> legacy_indexing;

  explicit GridFields(Reader& reader) : type(read_type(reader)), levels(reader, 128) {
    base_resolution = reader.integer({.key = "base_resolution",
                                      .about = "The vertices along an axis of the first level.",
                                      .fallback = 16,
                                      .low = 1});
    per_level_scale = reader.real(
        {.key = "per_level_scale",
         .about = "The growth of the resolution from one level to the next. A `Dense` grid grows "
                  "to 256 by default.",
         .fallback = 2.f,
         .bounds = config::Bounds::Positive});
    finest_resolution = reader.integer(
        {.key = "finest_resolution",
         .about = "The resolution of the last level, in place of `per_level_scale`. Not in "
                  "tiny-cuda-nn.",
         .low = 1});
    reader.exclude(finest_resolution.key, per_level_scale.key);
    interpolation = reader.choice({.key = "interpolation",
                                   .about = "How the corners of a cell are blended.",
                                   .fallback = "Linear",
                                   .choices = {{"Nearest"}, {"Linear"}, {"Smoothstep"}}});
    hash = reader.choice(
        {.key = "hash",
         .about = "The hash function of the hashed levels.",
         .fallback = "CoherentPrime",
         .choices = {{"CoherentPrime"}, {"Prime"}, {"ReversedPrime"}, {"Rng"}, {"BaseConvert"}}});
    level_scales = reader.reals(
        {.key = "level_scales",
         .about = "The scale of each level, in place of the derived ones. Not in tiny-cuda-nn."});
    legacy_indexing = reader.boolean({.key = "legacy_indexing",
                                      .about = "Index as tiny-cuda-nn did before version 2.0.",
                                      .fallback = false});
    for (const char* key : {"stochastic_interpolation", "fixed_point_pos"}) {
      const char* about = "A speed hint for tiny-cuda-nn. The exact result is always computed.";
      if (reader.boolean({.key = key, .about = about, .fallback = false}).value) {
        reader.warn(key, "this speed hint has no effect: the exact result is computed");
      }
    }
  }

  static Setting<Picked> read_type(Reader& reader) {
    const std::string_view otype = reader.otype().spelling;
    return reader.choice(
        {.key = "type",
         .about = "How a level is stored. `DenseGrid` and `TiledGrid` set the default.",
         .fallback = otype == "DenseGrid" ? "Dense" : (otype == "TiledGrid" ? "Tiled" : "Hash"),
         .choices = {{"Hash"}, {"Dense"}, {"Tiled", {"Tile"}}}});
  }

  Storage storage() const { return Storage(type.value.index); }

  void derive_per_level_scale(Reader& reader) {
    const std::int64_t n_steps = levels.n_levels.value - 1;
    if (finest_resolution.is_given && n_steps == 0) {
      reader.expected(finest_resolution.key, "two levels or more to reach it", "one");
    } else if (finest_resolution.is_given) {
      const double ratio = double(finest_resolution.value) / double(base_resolution.value);
      per_level_scale.value = float(std::pow(ratio, 1 / double(n_steps)));
    } else if (!per_level_scale.is_given && storage() == Storage::Dense) {
      const float log_ratio = float(std::log(double{256 / float(base_resolution.value)}));
      per_level_scale.value = n_steps ? float(std::exp(double{log_ratio / float(n_steps)})) : 1;
    }
  }

  float derived_scale(int level) const {
    return growth(per_level_scale.value, level) * float(base_resolution.value) - 1;
  }

  void revise(const Revision& revision) {
    const int n_levels = int(levels.n_levels.value);
    for (int l = 0; l < n_levels; ++l) {
      legacy_indexing.value |= revision.legacy_indexing.contains(levels.first_level + l);
      if (!revision.scales.contains(levels.first_level + l)) continue;
      while (std::ssize(level_scales.value) < n_levels) {
        level_scales.value.push_back(derived_scale(int(level_scales.value.size())));
      }
      level_scales.value[l] = revision.scales.at(levels.first_level + l);
      level_scales.is_given = true;
    }
  }

  void fill_in_survey(Reader& reader, const Layout& layout, std::span<const float> scales) const {
    bool needs_scales = false, needs_indexing = false;
    for (int l = 0; const float scale : scales) {
      LevelNote& note = reader.report().survey.levels[levels.first_level + l];
      const double rows = rows_of(layout, scale);
      note.has_given_scale = level_scales.is_given;
      if (const auto other = other_rounding(scale, l); other && !level_scales.is_given) {
        const double extra = std::min(rows_of(layout, *other), 0x1p32) - rows;
        note.other_extra_params = std::int64_t(extra) * levels.n_features.value;
        if (extra != 0) note.other_scale = other;
      }
      note.has_other_indexing = has_other_indexing(layout, u32(resolution_of(scale)), u32(rows));
      if (legacy_indexing.is_given) note.given_legacy_indexing = legacy_indexing.value;
      needs_indexing |= note.has_other_indexing && legacy_indexing.value;
      needs_scales |= std::abs(scale - derived_scale(l)) > rounding_of(scale, l);
      ++l;
    }
    if (needs_scales) reader.note_as_our_own(level_scales.key);
    if (needs_indexing) reader.note_as_our_own(legacy_indexing.key);
  }

  std::vector<float> scales(Reader& reader) const {
    check_length(reader, level_scales, levels.n_levels.value, "one for each level");
    std::vector<float> scales = level_scales.value;
    for (int l = 0; !level_scales.is_given && l < levels.n_levels.value; ++l) {
      scales.push_back(derived_scale(l));
    }
    for (int l = 0; l < std::ssize(scales); ++l) {
      const double resolution = resolution_of(scales[l]);
      if (resolution >= 1 && resolution <= 0x1p31) continue;
      const char* culprit = level_scales.is_given        ? level_scales.key
                            : l == 0                     ? base_resolution.key
                            : finest_resolution.is_given ? finest_resolution.key
                                                         : per_level_scale.key;
      reader.expected(culprit, "every level's resolution to be from 1 to 2^31",
                      str(resolution) + " at level " + str(l) + " of " + levels.n_levels.key +
                          " = " + str(levels.n_levels.value));
      break;
    }
    return scales;
  }

  Layout layout(int n_dims) const {
    const double max_rows[] = {power(2, int(levels.log2_hashmap_size.value)), INFINITY,
                               power(double(base_resolution.value), n_dims)};
    return {n_dims, storage(), Hash(hash.value.index), legacy_indexing.value,
            max_rows[type.value.index]};
  }

  void keep(Reader& reader) const {
    reader.keep(type, levels.n_levels, levels.n_features);
    if (storage() == Storage::Hash) reader.keep(levels.log2_hashmap_size);
    reader.keep(base_resolution, per_level_scale, interpolation, hash);
    if (level_scales.is_given) reader.keep(level_scales);
    if (legacy_indexing.value) reader.keep(legacy_indexing);
  }
};

LeafFacts facts(const TableLeaf& leaf) {
  constexpr const char* interpolations[] = {"Nearest", "Linear", "Smoothstep"};
  constexpr const char* indexings[] = {"Sum", "Xor", "Rng"};
  const auto grid = unpack_struct<math::Grid>(leaf.settings.data());
  LeafFacts facts{.settings = {{"n_dims", grid.n_dims},
                               {"n_corners", grid.n_corners()},
                               {"interpolation", interpolations[int(grid.interpolation)]},
                               {"has_rng_levels", grid.has_rng_levels != 0}},
                  .constants = {}};
  for (int l = 0; l < leaf.n_levels(); ++l) {
    const auto level = constants_of_level<math::Grid>(leaf, l);
    facts.constants.push_back(
        {{"scale", level.scale},
         {"rows", level.rows},
         {"indexing", indexings[int(level.indexing)]},
         {"factors", Fact::Integers(level.factors, level.factors + grid.n_dims)}});
  }
  return facts;
}

Part read(Reader& reader, Inputs inputs) {
  const int n_dims = take_inputs(reader, inputs, 1, math::Grid::max_dims);
  GridFields fields(reader);
  if (reader.ok()) fields.derive_per_level_scale(reader);
  if (!reader.ok()) return Part(n_dims);
  fields.revise(reader.report().revision);
  const std::vector<float> scales = fields.scales(reader);
  if (!reader.ok()) return Part(n_dims);
  fields.keep(reader);

  const Layout layout = fields.layout(n_dims);
  const int n_features = int(fields.levels.n_features.value);
  double n_params = 0;
  for (const float scale : scales) n_params += rows_of(layout, scale) * n_features;
  const char* remedy = layout.storage == Storage::Hash
                           ? "lower log2_hashmap_size or n_levels"
                           : "lower base_resolution, per_level_scale or n_levels";
  if (!check_n_params(reader, n_params, remedy)) return Part(n_dims);
  fields.fill_in_survey(reader, layout, scales);

  math::Grid grid{n_dims, math::Grid::Interpolation(fields.interpolation.value.index), false};
  std::vector<math::Grid::Level> constants;
  std::vector<Level> levels;
  std::string constant_levels;
  for (std::uint64_t offset = 0; const float scale : scales) {
    const u32 resolution = u32(resolution_of(scale)), rows = u32(rows_of(layout, scale));
    const u32 reciprocal = u32(std::min<std::int64_t>((max_u32 + 1) / rows, max_u32));
    math::Grid::Level level{scale, rows, reciprocal, Indexing::Sum, {}};
    const u32 span = index_densely(layout, resolution, level);
    const bool hashed = layout.storage == Storage::Hash && span > rows;
    if (hashed) index_by_hash(layout, level);
    if (level.factors[0] == 0) {
      constant_levels += (constant_levels.empty() ? "" : ", ") + str(std::ssize(levels));
    }
    grid.has_rng_levels |= level.indexing == Indexing::Rng;
    constants.push_back(level);
    levels.push_back({scale, resolution, rows, offset, hashed, n_features, n_dims});
    offset += std::uint64_t{rows} * n_features;
  }
  if (!constant_levels.empty()) {
    reader.warn(nullptr,
                "a Tiled level with 2^32 vertices or more is a constant, as in tiny-cuda-nn; "
                "that is so for level " +
                    constant_levels);
  }
  return Part(TableLeaf(grid, constants, std::move(levels), facts));
}

}  // namespace

Kind Grid() {
  return {{{"Grid", {"HashGrid", "DenseGrid", "TiledGrid"}},
           "A trainable multiresolution grid, hashed, dense or tiled, on 1 to 7 inputs.",
           /*has_levels=*/true},
          read};
}

}  // namespace tinyenc::encodings
