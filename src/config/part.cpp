#include "config/part.h"

#include <algorithm>

namespace tinyenc::config {
namespace {

const std::vector<Kind>& kinds() {
#define TINYENC_KIND(Name) encodings::Name(),
  static const std::vector<Kind> all = {
      TINYENC_ENCODINGS(TINYENC_KIND, TINYENC_KIND, TINYENC_KIND)};
#undef TINYENC_KIND
  return all;
}

}  // namespace

Part::Part(int n_inputs) : n_inputs(n_inputs) {}

Part::Part(FixedLeaf leaf)
    : n_inputs(leaf.n_groups * leaf.group_inputs), width(leaf.width()), fixed(std::move(leaf)) {}

Part::Part(TableLeaf leaf)
    : n_inputs(leaf.n_inputs),
      width(leaf.width()),
      alignment(leaf.n_features),
      n_params(leaf.n_params()),
      table(std::move(leaf)) {}

Part::Part(Part&&) noexcept = default;
Part::~Part() = default;

void Part::pad_to(std::int64_t multiple, std::int64_t start) {
  padding = (multiple - (start + width) % multiple) % multiple;
}

const Family& encoding_family() {
  static const Family family = [] {
    // The fewest inputs are the mildest case: an error with them is an error with any number.
    const auto read = [](Reader& reader) { read_encoding(reader, {.count = 1, .is_guess = true}); };
    Family encodings{.name = "encoding", .otypes = {}, .default_otype = "OneBlob", .read = read};
    for (const Kind& kind : kinds()) encodings.otypes.push_back(kind.otype);
    return encodings;
  }();
  return family;
}

Part read_encoding(Reader& reader, Inputs inputs) {
  if (!reader.is_object()) return Part(inputs.count);
  if (reader.nesting() >= max_nesting) {
    reader.error(nullptr, "encodings are nested more than " + str(max_nesting) +
                              " deep, which is the limit");
    return Part(inputs.count);
  }
  const std::size_t n_earlier_errors = reader.n_errors();
  const auto otype = reader.read_otype(encoding_family().otype_field());
  if (reader.n_errors() > n_earlier_errors) return Part(inputs.count);

  const Kind& kind = kinds()[otype.value.index];
  if (inputs.needs_levels && !kind.otype.has_levels) {
    std::string names;
    for (const Kind& other : kinds()) {
      if (other.otype.has_levels) (names += names.empty() ? "" : " or ") += other.otype.choice.name;
    }
    reader.expected(otype.key, "an encoding with levels (" + names + ")",
                    otype.is_given ? Value(otype.value.spelling).json() : "no otype");
    return Part(inputs.count);
  }
  if (!otype.is_given) {
    reader.warn(otype.key, std::string("this key is missing, so the encoding is a ") +
                               otype.value.name + ", as in tiny-cuda-nn");
  }
  Part part = kind.read(reader, inputs);
  reader.ignore("n_dims_to_encode");
  reader.warn_of_unread_keys();
  return part;
}

Part read_whole_encoding(Reader& reader, int n_inputs) {
  Part part = read_encoding(reader, {n_inputs > 0 ? n_inputs : 1, n_inputs == 0});
  // Whatever is accepted must be accepted again in its canonical form, which can be longer.
  if (reader.canonical().n_values() > max_values) {
    reader.error(nullptr, "the canonical form has more than " + str(max_values) +
                              " values, which is the limit");
  }
  return part;
}

Encoding finished(Part& part, Reader& reader, int n_inputs, std::int64_t alignment,
                  std::vector<Diagnostic> warnings) {
  part.pad_to(alignment);
  const std::vector<double> zeros(n_inputs);
  Plan plan = part.flatten(zeros);
  const std::vector<double> origin = origin_of(plan, n_inputs);
  const bool has_origin = origin != zeros;
  return EncodingDescription::wrap(
      {.n_input_dims = n_inputs,
       .n_output_dims = part.width + part.padding,
       .alignment = alignment,
       .n_params = part.n_params,
       .canonical = reader.canonical().json(),
       .warnings = std::move(warnings),
       .plan = std::move(plan),
       .origin = has_origin ? origin : std::vector<double>(),
       .plan_from_origin = has_origin ? part.flatten(origin) : Plan()});
}

int take_inputs(Reader& reader, Inputs inputs, int low, int high) {
  const int count = std::clamp(inputs.count, low, high);
  if (count != inputs.count && !inputs.is_guess) {
    const std::string range = low == high ? str(low) : str(low) + " to " + str(high);
    reader.expected(nullptr, range + " inputs for " + reader.otype().name, str(inputs.count));
  }
  return count;
}

bool check_n_params(Reader& reader, double n_params, const char* remedy) {
  if (n_params <= max_u32) return true;
  reader.expected(nullptr, "at most " + str(max_u32) + " parameters",
                  str(n_params) + "; " + remedy);
  return false;
}

}  // namespace tinyenc::config
