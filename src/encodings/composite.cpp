#include <algorithm>
#include <deque>
#include <numeric>

#include "config/part.h"

namespace tinyenc::encodings {
namespace {

Field count_field() {
  return {.key = "n_dims_to_encode",
          .about =
              "How many inputs this part of a Composite takes. One part may leave it out and take "
              "the rest.",
          .high = max_inputs,
          .type = "integer"};
}

Field begin_field() {
  return {.key = "dims_to_encode_begin",
          .about =
              "The first input of this part of a Composite. By default it follows the part before.",
          .high = max_inputs,
          .type = "integer"};
}

Field list_field() {
  return {.key = "dims_to_encode",
          .about =
              "The inputs of this part of a Composite, in any order, in place of the other two "
              "keys. Not in tiny-cuda-nn.",
          .high = max_inputs - 1,
          .type = "indices"};
}

/// The inputs that a part lists. Those that are refused are left out.
Setting<std::vector<int>> read_list(Reader& reader) {
  const Field field = list_field();
  const auto [key, given, is_given] = reader.optional(field.type, field);
  if (!is_given) return {key, {}, false};
  reader.exclude(key, count_field().key);
  reader.exclude(key, begin_field().key);
  if (given->is(Value::Type::Array) && !given->items().empty()) {
    return {key, reader.check_distinct(*given, field, "input"), true};
  }
  reader.expected(key, "a list of one input or more", given->summary());
  return {key, {}, true};
}

/// A part's place among the inputs.
struct Claim {
  Reader reader;
  Setting<std::int64_t> count, begin;
  Setting<std::vector<int>> list;

  Claim(Reader& parent, const Value& config, std::string path)
      : reader(config, std::move(path), parent.report(), &parent),
        count(reader.integer(count_field())),
        begin(reader.integer(begin_field())),
        list(read_list(reader)) {
    if (list.is_given) count = {count.key, std::ssize(list.value), true};
  }

  std::vector<int> inputs() const {
    if (list.is_given) return list.value;
    std::vector<int> range(count.value);
    std::iota(range.begin(), range.end(), int(begin.value));
    return range;
  }

  /// One past the highest of its inputs.
  std::int64_t end() const {
    return list.value.empty() ? begin.value + count.value : std::ranges::max(list.value) + 1;
  }

  void keep() { list.is_given ? reader.keep_as_our_own(list) : reader.keep(count, begin); }
};

/// Settles each part's inputs, and gives the number that the Composite takes.
int assign_inputs(Reader& reader, std::deque<Claim>& claims, Inputs inputs) {
  const char* explicit_start = nullptr;
  for (const Claim& claim : claims) {
    if (claim.begin.is_given) explicit_start = claim.begin.key;
    if (claim.list.is_given) explicit_start = claim.list.key;
  }
  Claim* rest = nullptr;
  std::int64_t n_claimed = 0;
  for (Claim& claim : claims) {
    n_claimed += claim.count.value;
    if (claim.count.is_given || !claim.reader.is_object()) continue;
    if (explicit_start) {
      claim.reader.error(claim.count.key,
                         std::string("this key is required when any part has ") + explicit_start);
    } else if (rest) {
      claim.reader.error(claim.count.key, "this key is required: only one part may leave it out");
    } else {
      rest = &claim;
    }
  }
  if (rest) rest->count.value = std::max<std::int64_t>(inputs.count - n_claimed, 0);

  std::int64_t next = 0, end = 0;
  for (Claim& claim : claims) {
    if (!claim.begin.is_given) claim.begin.value = next;
    next = claim.end();
    if (claim.count.value > 0) end = std::max(end, next);
  }
  const int n_inputs =
      inputs.is_guess && end > 0 ? int(std::min<std::int64_t>(end, max_inputs)) : inputs.count;
  if (!reader.ok()) return n_inputs;

  std::vector<bool> is_taken(n_inputs);
  for (Claim& claim : claims) {
    const std::int64_t first = claim.begin.value, count = claim.count.value;
    if (count == 0) continue;
    if (claim.end() <= n_inputs) {
      for (const int input : claim.inputs()) is_taken[input] = true;
    } else if (claim.list.is_given) {
      claim.reader.expected(claim.list.key, "inputs from 0 to " + str(n_inputs - 1),
                            str(claim.end() - 1));
    } else {
      claim.reader.expected(
          claim.begin.is_given && count <= n_inputs ? claim.begin.key : claim.count.key,
          "a range within the " + str(n_inputs) + " inputs",
          "inputs " + str(first) + " to " + str(first + count - 1) + ", counting from 0");
    }
  }
  std::string unused;
  for (int first = 0, last; first < n_inputs; first = last + 1) {
    for (last = first; last + 1 < n_inputs && is_taken[last + 1] == is_taken[first];) ++last;
    if (is_taken[first]) continue;
    unused += (unused.empty() ? "" : ", ") + str(first) + (last > first ? " to " + str(last) : "");
  }
  if (end == 0) {
    reader.expected("nested", "a part that takes inputs", "none");
  } else if (reader.ok() && !unused.empty()) {
    reader.warn("nested",
                "no part takes input " + unused + " (counting from 0) of " + str(n_inputs));
  }
  return n_inputs;
}

void concatenate(Part& whole) {
  for (std::size_t i = 0; i < whole.parts.size(); ++i) {
    Part& part = whole.parts[i];
    if (i + 1 < whole.parts.size()) part.pad_to(whole.parts[i + 1].alignment, whole.width);
    whole.width += part.width + part.padding;
  }
}

void reduce(Reader& reader, Part& whole, const Setting<Picked>& reduction) {
  std::string widths;
  bool are_equal = true;
  for (Part& part : whole.parts) {
    part.pad_to(whole.alignment);
    const std::int64_t width = part.width + part.padding;
    are_equal &= widths.empty() || width == whole.width;
    widths += (widths.empty() ? "" : ", ") + str(whole.width = width);
  }
  if (!are_equal) {
    reader.expected(reduction.key,
                    std::string("parts of equal width for a ") + reduction.value.name,
                    "the widths " + widths);
  }
}

/// The largest size that a parameter of a part starts with.
float initial_size(const Part& part) {
  const InitialRange range = part.table ? part.table->initial_range : InitialRange{0, 0};
  float size = std::max(-range.low, range.high);
  for (const Part& inner : part.parts) size = std::max(size, initial_size(inner));
  return size;
}

/// The gradient of each table of a Product is as small as the others' values.
bool never_learns(const Part& product) {
  const auto has_tables = [](const Part& part) { return part.n_params > 0; };
  return std::ranges::count_if(product.parts, has_tables) > 1 && initial_size(product) <= 1e-3f;
}

Part read(Reader& reader, Inputs inputs) {
  const auto reduction = reader.choice({.key = "reduction",
                                        .about = "How the outputs of the parts are joined.",
                                        .fallback = "Concatenation",
                                        .choices = {{"Concatenation"}, {"Sum"}, {"Product"}}});
  const auto nested =
      reader.required("parts", {.key = "nested",
                                .about = "The parts, in order.",
                                .item_fields = {count_field(), begin_field(), list_field()}});
  if (!nested.is_given) return Part(inputs.count);
  const std::vector<Value>& configs = nested.value->items();
  if (!nested.value->is(Value::Type::Array) || configs.empty()) {
    reader.expected(nested.key, "a list of one encoding or more", nested.value->summary());
    return Part(inputs.count);
  }
  if ((reader.report().n_parts += configs.size()) > max_parts) {
    reader.error(nested.key, "more than " + str(max_parts) + " parts in all, which is the limit");
    return Part(inputs.count);
  }

  std::deque<Claim> claims;
  for (const Value& config : configs) {
    claims.emplace_back(reader, config, path_to(reader.path_of(nested.key), claims.size()));
  }
  Part whole(assign_inputs(reader, claims, inputs));
  const bool is_rest_a_guess = inputs.is_guess || !reader.ok();
  Value canonical = Value::Type::Array;
  for (Claim& claim : claims) {
    Reader& part_reader = claim.reader;
    const Setting<std::int64_t>& count = claim.count;
    const bool is_guess = !part_reader.ok() || (!count.is_given && is_rest_a_guess);
    if (count.value == 0) {
      ++reader.report().survey.n_dropped_parts;
      // It would be dropped unread, but the count is in doubt: report its other problems too.
      if (is_guess) read_encoding(part_reader, {1, is_guess});
      continue;
    }
    Part& part = whole.parts.emplace_back(read_encoding(part_reader, {int(count.value), is_guess}));
    if (inputs.is_guess) {
      whole.n_inputs = std::min(whole.n_inputs + part.n_inputs - int(count.value), max_inputs);
    }
    part.picked = claim.inputs();
    claim.keep();
    canonical.push(std::move(part_reader.canonical()));
    whole.alignment = std::lcm(whole.alignment, part.alignment);
    whole.n_params += part.n_params;
  }
  reader.keep(reduction);
  reader.canonical().add(nested.key, std::move(canonical));
  if (!reader.ok()) return whole;

  check_n_params(reader, double(whole.n_params), "make the parts' tables smaller");
  whole.join = Part::Join(reduction.value.index);
  if (whole.join == Part::Join::Concatenation) {
    concatenate(whole);
  } else {
    reduce(reader, whole, reduction);
  }
  if (whole.join == Part::Join::Product && never_learns(whole)) {
    reader.warn("initial_range",
                "the tables of this Product all start near zero, and so do its gradients, so it "
                "will not learn; give the tables an initial_range such as [0.1, 0.5]");
  }
  return whole;
}

}  // namespace

Kind Composite() {
  return {
      {{"Composite"}, "Encodes subsets of the inputs with other encodings, and joins the results."},
      read};
}

}  // namespace tinyenc::encodings
