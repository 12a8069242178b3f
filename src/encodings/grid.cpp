#include <algorithm>
#include <cmath>

#include "encodings/grid_layout.h"
#include "encodings/levels.h"

namespace tinyenc::encodings {
namespace {

using namespace grid_layout;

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
  Numbers base_resolution, per_level_scale, finest_resolution;
  Setting<Picked> interpolation, hash;
  Setting<std::vector<float>> level_scales;
  Setting<bool> legacy_indexing, align_corners;

  explicit GridFields(Reader& reader)
      : type(read_type(reader)),
        levels(reader, max_grid_levels, max_grid_features),
        base_resolution(reader, Numbers::Integer,
                        {.key = "base_resolution",
                         .about = "The vertices along an axis of the first level.",
                         .fallback = 16,
                         .low = 1}),
        per_level_scale(reader, Numbers::Real,
                        {.key = "per_level_scale",
                         .about = "The growth of the resolution from one level to the next. A "
                                  "`Dense` grid grows to 256 by default.",
                         .fallback = 2.f,
                         .bounds = config::Bounds::Positive}),
        finest_resolution(reader, Numbers::Integer,
                          {.key = "finest_resolution",
                           .about = "The resolution of the last level, in place of "
                                    "`per_level_scale`. Not in tiny-cuda-nn.",
                           .low = 1}) {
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
    align_corners = reader.boolean(
        {.key = "align_corners",
         .about = "Put the first and last vertices at 0 and 1, and clamp the inputs to that range, "
                  "as `grid_sample` does. Not in tiny-cuda-nn.",
         .fallback = false});
    for (const char* key : {"stochastic_interpolation", "fixed_point_pos"}) {
      const char* about = "A speed hint for tiny-cuda-nn. The exact result is always computed.";
      if (reader.boolean({.key = key, .about = about, .fallback = false}).value) {
        reader.warn(key, "this speed hint has no effect: the exact result is computed");
      }
    }
  }

  /// Gives the number of inputs, and checks the lists against it.
  int take(Reader& reader, Inputs inputs) const {
    const auto lists = {&base_resolution, &per_level_scale, &finest_resolution};
    for (const Numbers* list : lists) inputs.settle(*list);
    const int n_dims = take_inputs(reader, inputs, 1, math::Grid::max_dims);
    for (const Numbers* list : lists) {
      if (n_dims == inputs.count || inputs.is_guess) list->check_length(reader, n_dims);
      if (list->is_uniform()) continue;
      reader.note_as_our_own(list->key);
      if (level_scales.is_given) {
        reader.expected(level_scales.key,
                        std::string("either level_scales or a ") + list->key + " for each input",
                        "both");
      }
    }
    return n_dims;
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

  float derived_growth(int k) const {
    const std::int64_t n_steps = levels.n_levels.value - 1;
    if (finest_resolution.is_given) {
      return float(std::pow(finest_resolution[k] / base_resolution[k], 1 / double(n_steps)));
    }
    const float log_ratio = float(std::log(double{256 / float(base_resolution[k])}));
    return n_steps ? float(std::exp(double{log_ratio / float(n_steps)})) : 1;
  }

  void derive_per_level_scale(Reader& reader, int n_dims) {
    if (finest_resolution.is_given && levels.n_levels.value == 1) {
      reader.expected(finest_resolution.key, "two levels or more to reach it", "one");
    } else if (finest_resolution.is_given ||
               (!per_level_scale.is_given && storage() == Storage::Dense)) {
      per_level_scale.is_list = true;
      per_level_scale.values.resize(n_dims);
      for (int k = 0; k < n_dims; ++k) per_level_scale.values[k] = derived_growth(k);
    }
  }

  float derived_scale(int level, int k = 0) const {
    return growth(float(per_level_scale[k]), level) * float(base_resolution[k]) - 1;
  }

  /// Only then can `level_scales` stand for the derived scales.
  bool has_equal_axes() const {
    return base_resolution.is_uniform() && per_level_scale.is_uniform();
  }

  void revise(const Revision& revision) {
    const int n_levels = int(levels.n_levels.value);
    for (int l = 0; l < n_levels; ++l) {
      legacy_indexing.value |= revision.legacy_indexing.contains(levels.first_level + l);
      if (!revision.scales.contains(levels.first_level + l) || !has_equal_axes()) continue;
      while (std::ssize(level_scales.value) < n_levels) {
        level_scales.value.push_back(derived_scale(int(level_scales.value.size())));
      }
      level_scales.value[l] = revision.scales.at(levels.first_level + l);
      level_scales.is_given = true;
    }
  }

  void fill_in_survey(Reader& reader, const Layout& layout, std::span<const Scales> all) const {
    if (!has_equal_axes()) return;  // No other program has such a table.
    bool needs_scales = false, needs_indexing = false;
    for (int l = 0; const Scales& scales : all) {
      LevelNote& note = reader.report().survey.levels[levels.first_level + l];
      const float scale = scales.front();
      const double rows = rows_of(layout, scales);
      note.has_given_scale = level_scales.is_given;
      if (const auto other = other_rounding(scale, l); other && !level_scales.is_given) {
        const double extra =
            std::min(rows_of(layout, Scales(scales.size(), *other)), 0x1p32) - rows;
        note.other_extra_params = std::int64_t(extra) * levels.n_features.value;
        if (extra != 0) note.other_scale = other;
      }
      note.has_other_indexing = has_other_indexing(layout, scales, u32(rows));
      if (legacy_indexing.is_given) note.given_legacy_indexing = legacy_indexing.value;
      needs_indexing |= note.has_other_indexing && legacy_indexing.value;
      needs_scales |= std::abs(scale - derived_scale(l)) > rounding_of(scale, l);
      ++l;
    }
    if (needs_scales) reader.note_as_our_own(level_scales.key);
    if (needs_indexing) reader.note_as_our_own(legacy_indexing.key);
  }

  /// The scales of each level.
  std::vector<Scales> scales(Reader& reader, int n_dims) const {
    if (!check_length(reader, level_scales, levels.n_levels.value, "one for each level")) return {};
    std::vector<Scales> all(levels.n_levels.value);
    for (int l = 0; l < std::ssize(all); ++l) {
      for (int k = 0; k < n_dims; ++k) {
        all[l].push_back(level_scales.is_given ? level_scales.value[l] : derived_scale(l, k));
        const double resolution = resolution_of(all[l].back());
        if (resolution >= 1 && resolution <= 0x1p31) continue;
        const char* culprit = level_scales.is_given        ? level_scales.key
                              : l == 0                     ? base_resolution.key
                              : finest_resolution.is_given ? finest_resolution.key
                                                           : per_level_scale.key;
        reader.expected(culprit, "every level's resolution to be from 1 to 2^31",
                        str(resolution) + " at level " + str(l) + " of " + levels.n_levels.key +
                            " = " + str(levels.n_levels.value));
        return {};
      }
    }
    return all;
  }

  Layout layout(int n_dims) const {
    double tile_rows = 1;
    for (int k = 0; k < n_dims; ++k) tile_rows *= base_resolution[k];
    const double max_rows[] = {std::ldexp(1.0, int(levels.log2_hashmap_size.value)), INFINITY,
                               tile_rows};
    return {n_dims, storage(), Hash(hash.value.index), legacy_indexing.value,
            max_rows[type.value.index]};
  }

  void keep(Reader& reader) const {
    reader.keep(type, levels.n_levels, levels.n_features);
    if (storage() == Storage::Hash) reader.keep(levels.log2_hashmap_size);
    reader.keep(base_resolution.setting(), per_level_scale.setting(), interpolation, hash);
    if (level_scales.is_given) reader.keep(level_scales);
    if (legacy_indexing.value) reader.keep(legacy_indexing);
    if (align_corners.value) reader.keep_as_our_own(align_corners);
    if (levels.n_features.value > max_narrow_features)
      reader.note_as_our_own(levels.n_features.key);
  }
};

LeafFacts facts(const TableLeaf& leaf) {
  constexpr const char* interpolations[] = {"Nearest", "Linear", "Smoothstep"};
  constexpr const char* indexings[] = {"Sum", "Xor", "Rng"};
  const auto grid = unpack_struct<math::Grid>(leaf.settings.data());
  LeafFacts facts{.settings = {{"n_dims", grid.n_dims},
                               {"n_corners", grid.n_corners()},
                               {"interpolation", interpolations[int(grid.interpolation)]},
                               {"has_rng_levels", grid.has_rng_levels != 0},
                               {"aligns_corners", grid.aligns_corners != 0}},
                  .constants = {}};
  for (int l = 0; l < leaf.n_levels(); ++l) {
    const auto level = constants_of_level<math::Grid>(leaf, l);
    facts.constants.push_back(
        {{"scales", Fact::Reals(level.scales, level.scales + grid.n_dims)},
         {"rows", level.rows},
         {"indexing", indexings[int(level.indexing)]},
         {"factors", Fact::Integers(level.factors, level.factors + grid.n_dims)}});
  }
  return facts;
}

Part read(Reader& reader, Inputs inputs) {
  GridFields fields(reader);
  const auto initial_range = read_initial_range(reader);
  const int n_dims = fields.take(reader, inputs);
  if (reader.ok()) fields.derive_per_level_scale(reader, n_dims);
  if (!reader.ok()) return Part(n_dims);
  fields.revise(reader.report().revision);
  const std::vector<Scales> level_scales = fields.scales(reader, n_dims);
  if (!reader.ok()) return Part(n_dims);
  fields.keep(reader);

  const Layout layout = fields.layout(n_dims);
  const int n_features = int(fields.levels.n_features.value);
  double n_params = 0;
  for (const Scales& scales : level_scales) n_params += rows_of(layout, scales) * n_features;
  const char* remedy = layout.storage == Storage::Hash
                           ? "lower log2_hashmap_size or n_levels"
                           : "lower base_resolution, per_level_scale or n_levels";
  if (!check_n_params(reader, n_params, remedy)) return Part(n_dims);
  fields.fill_in_survey(reader, layout, level_scales);

  math::Grid grid = {};
  grid.n_dims = n_dims;
  grid.interpolation = math::Grid::Interpolation(fields.interpolation.value.index);
  grid.aligns_corners = fields.align_corners.value;
  std::vector<math::Grid::Level> constants;
  std::vector<Level> levels;
  std::string constant_levels;
  for (std::uint64_t offset = 0; const Scales& scales : level_scales) {
    const u32 rows = u32(rows_of(layout, scales));
    const u32 reciprocal = u32(std::min<std::int64_t>((max_u32 + 1) / rows, max_u32));
    math::Grid::Level level{{}, rows, reciprocal, Indexing::Sum, {}};
    std::vector<u32> resolutions;
    for (int k = 0; k < n_dims; ++k) {
      level.scales[k] = grid.aligns_corners ? std::ceil(scales[k]) : scales[k];
      grid.has_axis_scales |= level.scales[k] != level.scales[0];
      resolutions.push_back(u32(resolution_of(scales[k])));
    }
    const u32 span = index_densely(layout, scales, level);
    const bool hashed = layout.storage == Storage::Hash && span > rows;
    if (hashed) index_by_hash(layout, level);
    if (level.factors[0] == 0) {
      constant_levels += (constant_levels.empty() ? "" : ", ") + str(std::ssize(levels));
    }
    grid.has_xor_levels |= level.indexing == Indexing::Xor;
    grid.has_rng_levels |= level.indexing == Indexing::Rng;
    constants.push_back(level);
    levels.push_back({std::ranges::max(scales), std::ranges::max(resolutions), rows, offset, hashed,
                      n_features, n_dims, resolutions});
    offset += std::uint64_t{rows} * n_features;
  }
  if (!constant_levels.empty()) {
    reader.warn(nullptr,
                "a Tiled level with 2^32 vertices or more is a constant, as in tiny-cuda-nn; "
                "that is so for level " +
                    constant_levels);
  }
  TableLeaf leaf(grid, constants, std::move(levels), facts);
  leaf.initial_range = keep_initial_range(reader, initial_range);
  return Part(std::move(leaf));
}

}  // namespace

Kind Grid() {
  return {{{"Grid", {"HashGrid", "DenseGrid", "TiledGrid"}},
           "A trainable multiresolution grid, hashed, dense or tiled, on 1 to 7 inputs.",
           /*has_levels=*/true},
          read};
}

}  // namespace tinyenc::encodings
