#include "config/part.h"

namespace tinyenc::encodings {
namespace {

Part read(Reader& reader, Inputs inputs) {
  const int n_inputs = take_inputs(reader, inputs, 2);
  const auto lod_type =
      reader.choice({.key = "lod_type",
                     .about = "Whether the level at the boundary is switched or faded.",
                     .fallback = "Hard",
                     .choices = {{"Hard", {"Discontinuous"}}, {"Soft", {"Continuous"}}}});
  const auto base = reader.required(
      "base",
      {.key = "base", .about = "The encoding with levels. It takes all inputs but the last."});
  if (!base.is_given) return Part(n_inputs);

  Reader base_reader(*base.value, reader.path_of(base.key), reader.report(), &reader);
  Part part = read_encoding(base_reader, {.count = n_inputs - 1,
                                          .is_guess = inputs.is_guess || n_inputs != inputs.count,
                                          .needs_levels = true});
  reader.keep(lod_type);
  reader.canonical().add(base.key, std::move(base_reader.canonical()));
  if (part.table) part.table->lod = lod_type.value.index == 0 ? math::Lod::Hard : math::Lod::Soft;
  ++part.n_inputs;
  return part;
}

}  // namespace

Kind MultiLevelEncodingLoD() {
  return {
      {{"MultiLevelEncodingLoD"},
       "Fades or switches off the fine levels of its base, by a level ratio in one more input."},
      read};
}

}  // namespace tinyenc::encodings
