#include <algorithm>
#include <cmath>

#include "config/part.h"

namespace tinyenc::encodings {
namespace {

constexpr int max_rows = 1024;

LeafFacts facts(const FixedLeaf& leaf) {
  const auto fourier = leaf.settings_as<math::FourierFeatures>();
  return {.settings = {{"n_inputs", fourier.n_inputs}, {"n_rows", fourier.n_rows}}};
}

/// By the method of Box and Muller, from two draws for each value.
std::vector<float> drawn_matrix(std::int64_t size, float sigma, std::uint64_t seed) {
  math::Pcg32 random(seed);
  const auto uniform = [&] { return (random.next() + 0.5) * 0x1p-32; };
  std::vector<float> values(size);
  for (float& value : values) {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    value = float(sigma * radius * std::cos(2 * math::pi * uniform()));
  }
  return values;
}

std::vector<float> given_matrix(Reader& reader, const Setting<const Value*>& rows, int n_inputs) {
  const std::vector<Value>& items = rows.value->items();
  if (!rows.value->is(Value::Type::Array) || items.empty() || items.size() > max_rows) {
    const bool is_list = rows.value->is(Value::Type::Array);
    reader.expected(rows.key, "a list of 1 to " + str(max_rows) + " rows",
                    is_list ? "a list of " + str(items.size()) : rows.value->summary());
  }
  std::vector<float> values;
  for (std::size_t i = 0; i < items.size() && reader.ok(); ++i) {
    const std::string path = path_to(reader.path_of(rows.key), i);
    const auto row = reader.check_reals(items[i], path, n_inputs, ", one for each input");
    values.insert(values.end(), row.begin(), row.end());
  }
  return values;
}

Part read(Reader& reader, Inputs inputs) {
  const auto n_frequencies = reader.integer({.key = "n_frequencies",
                                             .about = "The number of rows of B to draw.",
                                             .fallback = 64,
                                             .low = 1,
                                             .high = max_rows});
  const auto sigma = reader.real({.key = "sigma",
                                  .about = "The standard deviation of the values that are drawn.",
                                  .fallback = 10.f,
                                  .bounds = Bounds::Positive});
  const auto seed =
      reader.integer({.key = "seed", .about = "The seed of those draws.", .fallback = 1337});
  const auto frequencies = reader.optional(
      "matrix", {.key = "frequencies",
                 .about = "The rows of B, each with one number for each input, in place of the "
                          "other keys. The canonical form always has them."});
  for (const char* key : {n_frequencies.key, sigma.key, seed.key}) {
    reader.exclude(key, frequencies.key);
  }
  reader.note_as_our_own("otype");

  if (inputs.is_guess && frequencies.is_given && !frequencies.value->items().empty()) {
    inputs.count = int(frequencies.value->items().front().items().size());
  }
  const int n_inputs = take_inputs(reader, inputs, 1, math::max_group_inputs);
  if (!reader.ok()) return Part(n_inputs);
  std::vector<float> matrix =
      frequencies.is_given ? given_matrix(reader, frequencies, n_inputs)
                           : drawn_matrix(n_frequencies.value * n_inputs, sigma.value, seed.value);
  if (!std::ranges::all_of(matrix, [](float value) { return std::isfinite(value); })) {
    reader.expected(sigma.key, "frequencies that float32 can hold", Value(sigma.value).text());
  }
  if (!reader.ok()) return Part(n_inputs);

  Value rows = Value::Type::Array;
  for (auto row = matrix.begin(); row != matrix.end(); row += n_inputs) {
    rows.push(std::vector(row, row + n_inputs));
  }
  const math::FourierFeatures fourier{nullptr, n_inputs, int(rows.items().size())};
  reader.canonical().add(frequencies.key, std::move(rows));
  FixedLeaf leaf(fourier, 1, facts);
  leaf.coefficients = std::move(matrix);
  return Part(std::move(leaf));
}

}  // namespace

Kind FourierFeatures() {
  return {{{"FourierFeatures"},
           "The sines and then the cosines of 2 pi Bx, for a random or a given matrix B, on 1 to "
           "32 inputs."},
          read};
}

}  // namespace tinyenc::encodings
