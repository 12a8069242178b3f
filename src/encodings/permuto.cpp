#include <algorithm>
#include <cmath>

#include "encodings/levels.h"

namespace tinyenc::encodings {
namespace {

using Table = Setting<std::vector<float>>;
constexpr int max_dims = math::Permuto::max_dims;

/// Refuses scales at which a lattice coordinate could overflow 32 bits.
void check_scales(Reader& reader, const std::vector<Level>& levels, const char* base_key,
                  const Setting<float>& per_level_scale) {
  const int n_dims = levels.front().n_input_dims;
  const double m = n_dims + 1, limit = ((0x1p31 - 1) / (2 * m) - m) / (6 * n_dims);
  const auto fits = [&](const Level& level) { return std::abs(level.scale) <= limit; };
  const auto misfit = std::find_if_not(levels.begin(), levels.end(), fits);
  if (misfit == levels.end()) return;

  const std::string wanted = "every level's scale to be within " + str(std::floor(limit)) +
                             " of 0 for " + str(n_dims) + " inputs";
  const std::string found =
      Value(misfit->scale).text() + " at level " + str(misfit - levels.begin());
  if (misfit == levels.begin()) return reader.expected(base_key, wanted, found);
  // The margin covers the rounding of `growth`, and the cap keeps it finite.
  const double room = std::min(limit / std::abs(levels.front().scale), 1e30) * 0.9999;
  const double most = std::floor(std::pow(room, 1.0 / double(levels.size() - 1)) * 100) / 100;
  reader.expected(per_level_scale.key, wanted,
                  found + "; a " + per_level_scale.key + " of " +
                      Value(float(std::max(most, 1.0))).text() + " would do");
}

/// Checks a table that is given against the derived one, which then takes its place.
void settle_table(Reader& reader, Table& table, std::vector<float> derived) {
  if (check_length(reader, table, std::ssize(derived), "one for each level and input")) {
    for (std::size_t i = 0; i < table.value.size(); ++i) {
      const double value = derived[i];
      if (std::abs(table.value[i] - value) <= 0x1p-20 * std::max(1.0, std::abs(value))) continue;
      reader.expected(
          table.key,
          Value(derived[i]).text() + " at index " + str(i) + ", which follows from the other keys",
          Value(table.value[i]).text());
      break;
    }
  }
  table.value = std::move(derived);
}

LeafFacts facts(const TableLeaf& leaf) {
  const auto [n_dims, n_gradient_dims] = unpack_struct<math::Permuto>(leaf.settings.data());
  LeafFacts facts{.settings = {{"n_dims", n_dims}, {"n_gradient_dims", n_gradient_dims}},
                  .constants = {}};
  for (int l = 0; l < leaf.n_levels(); ++l) {
    const auto level = constants_of_level<math::Permuto>(leaf, l);
    facts.constants.push_back({{"rows", level.rows},
                               {"scales", Fact::Reals(level.scales, level.scales + n_dims)},
                               {"shifts", Fact::Reals(level.shifts, level.shifts + n_dims)}});
  }
  return facts;
}

Part read(Reader& reader, Inputs inputs) {
  const LevelFields fields(reader, 32, max_narrow_features);
  const auto base_scale = reader.real(
      {.key = "base_scale", .about = "The scale of the first level.", .fallback = 16.f});
  const auto per_level_scale =
      reader.real({.key = "per_level_scale",
                   .about = "The growth of the scale from one level to the next.",
                   .fallback = 2.f,
                   .bounds = config::Bounds::Positive});
  const auto interpolation = reader.choice({.key = "interpolation",
                                            .about = "How the vertices of a simplex are blended.",
                                            .fallback = "Linear",
                                            .choices = {{"Linear"}}});
  auto gradient_dims = reader.integer(
      {.key = "max_input_grad_dims",
       .about = "How many inputs get derivatives; later ones get zeros. By default, all do.",
       .high = max_dims});
  const auto seed = reader.integer(
      {.key = "seed", .about = "The seed of the levels' random shifts.", .fallback = 1337});
  Table scales_table = reader.reals(
      {.key = "scales_table",
       .about = "The scale of each level and input. It is derived; if given, it must agree."});
  Table shifts_table = reader.reals(
      {.key = "shifts_table",
       .about = "The shift of each level and input. It is derived; if given, it must agree."});
  const auto initial_range = read_initial_range(reader);

  if (inputs.is_guess) {
    const auto n_listed = std::max(std::ssize(scales_table.value), std::ssize(shifts_table.value));
    inputs.count = int(n_listed > 0 ? n_listed / fields.n_levels.value
                                    : std::max<std::int64_t>(inputs.count, gradient_dims.value));
  }
  const int n_dims = take_inputs(reader, inputs, 1, max_dims);
  if (!gradient_dims.is_given) gradient_dims.value = n_dims;
  if (gradient_dims.value > n_dims) {
    reader.expected(gradient_dims.key, "at most the number of inputs, " + str(n_dims),
                    str(gradient_dims.value));
  }
  if (!reader.ok()) return Part(n_dims);

  const int n_features = int(fields.n_features.value);
  const math::u32 rows = math::u32{1} << fields.log2_hashmap_size.value;
  const std::uint64_t level_size = std::uint64_t{rows} * n_features;
  math::Pcg32 random(seed.value);
  std::vector<math::Permuto::Level> constants;
  std::vector<Level> levels;
  std::vector<float> scales, shifts;
  for (int l = 0; l < fields.n_levels.value; ++l) {
    const float scale = base_scale.value * growth(per_level_scale.value, l);
    math::Permuto::Level level{rows, {}, {}};
    for (int k = 0; k < n_dims; ++k) {
      scales.push_back(level.scales[k] = scale / float(std::sqrt((k + 1.0) * (k + 2))));
      shifts.push_back(level.shifts[k] = std::fma(random.next_float(), 10.f, -5.f));
    }
    constants.push_back(level);
    levels.push_back({scale, 0, rows, l * level_size, true, n_features, n_dims});
  }
  check_scales(reader, levels, base_scale.key, per_level_scale);
  check_n_params(reader, double(level_size * levels.size()), "lower log2_hashmap_size or n_levels");
  settle_table(reader, scales_table, std::move(scales));
  settle_table(reader, shifts_table, std::move(shifts));
  reader.keep(fields.n_levels, fields.n_features, fields.log2_hashmap_size, base_scale,
              per_level_scale, interpolation, gradient_dims, seed, scales_table, shifts_table);
  const math::Permuto permuto{n_dims, int(gradient_dims.value)};
  TableLeaf leaf(permuto, constants, std::move(levels), facts);
  leaf.initial_range = keep_initial_range(reader, initial_range);
  return Part(std::move(leaf));
}

}  // namespace

Kind Permuto() {
  return {{{"Permuto"},
           "A trainable hashed permutohedral lattice on 1 to 24 inputs.",
           /*has_levels=*/true},
          read};
}

}  // namespace tinyenc::encodings
