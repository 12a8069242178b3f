// The planes of Fridovich-Keil et al. (2023) and of Cao and Johnson (2023), as a Composite.
#include <set>

#include "encodings/levels.h"

namespace tinyenc::encodings {
namespace {

constexpr int max_dims = 6;

Value pair_of(Value first, Value second) {
  return Value(Value::Type::Array).push(std::move(first)).push(std::move(second));
}

struct PlanesFields {
  Numbers base_resolution;
  Setting<std::int64_t> n_levels;
  Numbers per_level_scale;
  Setting<std::int64_t> n_features;
  Setting<Picked> reduction;
  Setting<std::vector<float>> initial_range;
  Setting<bool> time;

  explicit PlanesFields(Reader& reader)
      : base_resolution(reader, Numbers::Integer,
                        {.key = "base_resolution",
                         .about = "The vertices along an axis of the first level.",
                         .fallback = 64,
                         .low = 1}),
        n_levels(read_n_levels(reader, 4, max_grid_levels)),
        per_level_scale(reader, Numbers::Real,
                        {.key = "per_level_scale",
                         .about = "The growth of the resolution from one level to the next.",
                         .fallback = 2.f,
                         .bounds = Bounds::Positive}),
        n_features(read_n_features(reader, 32, max_grid_features)),
        reduction(reader.choice({.key = "reduction",
                                 .about = "How the features of the planes are joined.",
                                 .fallback = "Product",
                                 .choices = {{"Product"}, {"Sum"}, {"Concatenation"}}})),
        initial_range(read_initial_range(
            reader,
            "The range of the initial parameters. By default it is [0.1, 0.5] under a "
            "`Product`, and else that of a Grid.",
            {})),
        time(reader.boolean({.key = "time",
                             .about = "Whether the last input is time. Its resolution then does "
                                      "not grow, and under a `Product` its planes start at 1.",
                             .fallback = false})) {}

  Value plane(int first, int second, bool has_time) const {
    Value grid = Value::Type::Object;
    grid.add("otype", "DenseGrid").add("dims_to_encode", pair_of(first, second));
    grid.add(n_levels.key, n_levels.value).add(n_features.key, n_features.value);
    grid.add(base_resolution.key,
             pair_of(base_resolution.spelt(first), base_resolution.spelt(second)));
    grid.add(per_level_scale.key, pair_of(per_level_scale.spelt(first),
                                          has_time ? Value(1.f) : per_level_scale.spelt(second)));
    grid.add("align_corners", true);
    const bool is_product = reduction.value.index == 0;
    if (is_product && has_time) return grid.add(initial_range.key, pair_of(1.f, 1.f));
    if (initial_range.is_given) return grid.add(initial_range.key, initial_range.value);
    return is_product ? grid.add(initial_range.key, pair_of(0.1f, 0.5f)) : grid;
  }

  Value composite(int n_dims) const {
    Value planes = Value::Type::Array;
    for (int first = 0; first < n_dims; ++first) {
      for (int second = first + 1; second < n_dims; ++second) {
        planes.push(plane(first, second, time.value && second + 1 == n_dims));
      }
    }
    Value whole = Value::Type::Object;
    whole.add("otype", "Composite").add(reduction.key, reduction.value);
    return whole.add("nested", std::move(planes));
  }
};

/// The config has no `nested`, so of the diagnostics from `first` on, each key's first is told of
/// the key that it came from.
void retell(Reader& reader, std::size_t first) {
  std::vector<Diagnostic>& all = reader.report().diagnostics;
  const std::vector<Diagnostic> own(all.begin() + first, all.end());
  all.erase(all.begin() + first, all.end());
  std::set<const char*> told;
  for (const auto& [severity, path, message] : own) {
    const char* key = nullptr;
    for (const Field& field : reader.fields()) {
      if (path.ends_with(field.key)) key = field.key;
    }
    if (!told.insert(key).second) continue;
    severity == Severity::Error ? reader.error(key, message) : reader.warn(key, message);
  }
}

Part read(Reader& reader, Inputs inputs) {
  const PlanesFields fields(reader);
  reader.note_as_our_own("otype");
  for (const Numbers& list : {fields.per_level_scale, fields.base_resolution}) inputs.settle(list);
  const int n_dims = take_inputs(reader, inputs, 2, max_dims);
  fields.base_resolution.check_length(reader, n_dims);
  fields.per_level_scale.check_length(reader, n_dims);
  if (!reader.ok()) return Part(n_dims);

  const Value composite = fields.composite(n_dims);
  const std::size_t n_earlier_diagnostics = reader.report().diagnostics.size();
  Reader expanded(composite, reader.path_of(nullptr), reader.report(), reader.parent());
  Part part = read_encoding(expanded, {n_dims});
  retell(reader, n_earlier_diagnostics);
  reader.canonical() = std::move(expanded.canonical());
  return part;
}

}  // namespace

Kind Planes() {
  return {{{"Planes"},
           "The Composite of K-Planes, HexPlane and tri-planes: a dense grid for each pair of 2 to "
           "6 inputs."},
          read};
}

}  // namespace tinyenc::encodings
