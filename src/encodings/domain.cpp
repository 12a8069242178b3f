#include <cfloat>

#include "config/part.h"

namespace tinyenc::encodings {
namespace {

using math::Outside;

/// A float32 call divides by the extent, so that must be a normal float32 number.
Box box_of(Reader& reader, const Numbers& min, const Numbers& max, Outside outside, int n_inputs) {
  Box box{outside, {}};
  for (int k = 0; k < n_inputs; ++k) {
    const double extent = max[k] - min[k];
    box.axes.push_back({min[k], extent});
    if (extent >= FLT_MIN && extent <= FLT_MAX) continue;
    const char* wanted = extent > 0 ? "a side of the box that float32 can hold" : "min < max";
    reader.error_at((max.is_given ? max : min).path(reader, k),
                    std::string("expected ") + wanted + ", got min = " + min.spelt(k).text() +
                        " and max = " + max.spelt(k).text());
    break;
  }
  return box;
}

Part read(Reader& reader, Inputs inputs) {
  const Numbers min(reader, Numbers::Exact,
                    {.key = "min", .about = "The lower corner of the box.", .fallback = 0.f});
  const Numbers max(reader, Numbers::Exact,
                    {.key = "max", .about = "The upper corner of the box.", .fallback = 1.f});
  const auto outside =
      reader.choice({.key = "outside",
                     .about = "What happens to points outside the box.",
                     .fallback = "Extend",
                     .choices = {{"Extend"}, {"Clamp"}, {"Contract"}, {"ContractCube"}}});
  const auto base = reader.required(
      "encoding", {.key = "base", .about = "The encoding that gets the mapped inputs."});
  reader.note_as_our_own("otype");
  reader.report().survey.has_domain = true;
  for (const Numbers& corner : {max, min}) inputs.settle(corner);
  if (!base.is_given) return Part(inputs.count);

  Reader base_reader(*base.value, reader.path_of(base.key), reader.report(), &reader);
  Part part = read_encoding(base_reader, inputs);
  const int n_inputs = inputs.is_guess ? part.n_inputs : inputs.count;
  min.check_length(reader, n_inputs);
  max.check_length(reader, n_inputs);
  const auto kind = Outside(outside.value.index);
  if (kind >= Outside::Contract && n_inputs > math::max_mapped_inputs) {
    reader.expected(outside.key,
                    "at most " + str(math::max_mapped_inputs) + " inputs for a contraction",
                    str(n_inputs));
  }
  if (!reader.ok()) return part;

  part.boxes.insert(part.boxes.begin(), box_of(reader, min, max, kind, n_inputs));
  reader.keep(min.setting(), max.setting(), outside);
  reader.canonical().add(base.key, std::move(base_reader.canonical()));
  return part;
}

}  // namespace

Kind Domain() {
  return {{{"Domain"},
           "Maps a box, or all of space, into the unit cube, and encodes the result with its base.",
           /*has_levels=*/true},
          read};
}

}  // namespace tinyenc::encodings
