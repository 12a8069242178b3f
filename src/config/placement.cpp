// Flattens a tree of parts into a plan: each leaf gets its inputs, outputs and parameters.
#include <algorithm>
#include <utility>

#include "config/part.h"

namespace tinyenc::config {
namespace {

/// A loop that joins tables holds a level of each in registers. Planes on 6 inputs has this many.
constexpr std::size_t max_like_tables = 15;
constexpr int max_like_table_inputs = 3;

/// Where a part's outputs and parameters start.
struct Start {
  std::int64_t output = 0;
  std::uint64_t param = 0;
};

template <class Leaf>
Leaf& put(std::vector<Leaf>& leaves, Leaf leaf, LeafInputs inputs, std::int64_t output) {
  leaf.inputs = std::move(inputs);
  leaf.first_output = output;
  return leaves.emplace_back(std::move(leaf));
}

void place(const Part& part, InputPath path, Start at, std::int64_t inherited_padding, Plan& plan);

LeafFacts padding_facts(const FixedLeaf& leaf) {
  const auto constant = leaf.settings_as<math::Constant>();
  return {.settings = {{"width", constant.width}}, .constants = {{{"value", constant.value}}}};
}

/// A map picks only so many columns, so a leaf with more becomes several.
void place_fixed(const FixedLeaf& leaf, const InputPath& path, std::int64_t output, Plan& plan) {
  const int step =
      path.is_plain_range() ? leaf.n_groups : math::max_mapped_inputs / leaf.group_inputs;
  for (int group = 0; group < leaf.n_groups; group += step) {
    const int n_groups = std::min(step, leaf.n_groups - group);
    const InputPath own = path.picking(group * leaf.group_inputs, n_groups * leaf.group_inputs);
    put(plan.fixed, leaf, own.for_leaf(), output + std::int64_t{group} * leaf.group_width)
        .n_groups = n_groups;
  }
}

void place_leaf(const Part& part, const InputPath& path, Start at, std::int64_t padding,
                Plan& plan) {
  const auto pad = [&](std::int64_t output) {
    const math::Constant constant{part.table ? 0.f : 1.f, static_cast<int>(padding)};
    if (padding > 0) put(plan.fixed, FixedLeaf(constant, 1, padding_facts), {}, output);
  };
  if (part.pads_in_front) pad(std::exchange(at.output, at.output + padding));
  if (part.fixed) place_fixed(*part.fixed, path, at.output, plan);
  if (part.table) {
    TableLeaf& table = put(plan.tables, *part.table, path.for_leaf(), at.output);
    for (Level& level : table.levels) level.offset += at.param;
  }
  if (!part.pads_in_front) pad(at.output + part.width);
}

void place_in_a_row(const Part& whole, const InputPath& path, Start at, std::int64_t padding,
                    Plan& plan) {
  for (const Part& part : whole.parts) {
    place(part, path.picking(part.picked), at, &part == &whole.parts.back() ? padding : 0, plan);
    at.output += part.width + part.padding;
    at.param += part.n_params;
  }
}

bool are_like_tables(const std::vector<Part>& parts) {
  const auto& first = parts.front().table;
  return parts.size() <= max_like_tables && std::ranges::all_of(parts, [&](const Part& part) {
           const auto& table = part.table;
           return table && table->math == first->math && table->lod == math::Lod::None &&
                  table->n_inputs <= max_like_table_inputs &&
                  table->n_features == first->n_features && table->n_levels() == first->n_levels();
         });
}

void place_reduced(const Part& whole, const InputPath& path, Start at, std::int64_t padding,
                   Plan& plan) {
  Reduction reduction{.is_product = whole.join == Part::Join::Product,
                      .first_output = std::exchange(at.output, 0),
                      .width = whole.width + padding,
                      .parts = {},
                      .has_like_tables = are_like_tables(whole.parts)};
  for (const Part& part : whole.parts) {
    place(part, path.picking(part.picked), at, padding, reduction.parts.emplace_back());
    at.param += part.n_params;
  }
  if (reduction.width > 0) plan.reductions.push_back(std::move(reduction));
}

void place(const Part& part, InputPath path, Start at, std::int64_t inherited_padding, Plan& plan) {
  for (const Box& box : part.boxes) path = path.through(box);
  const bool is_reduced = part.join != Part::Join::Concatenation && part.parts.size() > 1;
  const auto place_it = is_reduced           ? place_reduced
                        : part.parts.empty() ? place_leaf
                                             : place_in_a_row;
  place_it(part, path, at, part.padding + inherited_padding, plan);
}

}  // namespace

Plan Part::flatten(std::span<const double> origin) const {
  Plan plan;
  place(*this, InputPath(origin), {}, 0, plan);
  return plan;
}

}  // namespace tinyenc::config
