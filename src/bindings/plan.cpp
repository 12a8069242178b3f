// Hands an encoding's plan to Python. It knows no encoding, since each leaf describes itself.
#include "core/plan.h"

#include <pybind11/stl.h>

#include "bindings/bindings.h"
#include "core/leaf_facts.h"
#include "cuda/jit/embedded.h"
#include "tinyenc/model.h"

namespace tinyenc::bindings {
namespace {

namespace py = pybind11;
using namespace py::literals;

py::dict by_name(const std::vector<Fact>& facts) {
  py::dict values;
  for (const Fact& fact : facts) values[fact.name] = fact.value;
  return values;
}

py::dict describe(const TableLeaf& leaf) {
  constexpr const char* details[] = {"full", "hard", "soft"};
  const LeafFacts facts = leaf.describe(leaf);
  py::list levels, offsets;
  for (const auto& level : facts.constants) levels.append(by_name(level));
  for (const Level& level : leaf.levels) offsets.append(level.offset);
  return py::dict("settings"_a = by_name(facts.settings), "levels"_a = levels,
                  "offsets"_a = offsets, "n_inputs"_a = leaf.n_inputs,
                  "n_features"_a = leaf.n_features, "n_corners"_a = leaf.n_corners,
                  "detail"_a = details[static_cast<int>(leaf.lod)],
                  "level_words"_a = leaf.level_constants);
}

py::dict describe(const FixedLeaf& leaf) {
  const LeafFacts facts = leaf.describe(leaf);
  return py::dict("settings"_a = by_name(facts.settings),
                  "constants"_a = by_name(facts.constants.at(0)), "n_groups"_a = leaf.n_groups,
                  "group_inputs"_a = leaf.group_inputs, "n_steps"_a = leaf.n_steps,
                  "step_width"_a = leaf.group_width / leaf.n_steps,
                  "coefficients"_a = leaf.coefficients);
}

/// None for a leaf without a map. Each box lists the inputs that it acts on, with their axes.
py::object describe(const LeafInputs& inputs) {
  if (!inputs.is_mapped()) return py::none();
  constexpr const char* outsides[] = {"Extend", "Clamp", "Contract", "ContractCube"};
  const math::StoredInputMap map = inputs.map();
  py::list columns, boxes;
  for (int k = 0; k < map.n_inputs(); ++k) columns.append(map.column(k));
  for (int box = 0; box < map.n_boxes(); ++box) {
    py::list acts_on, mins, extents;
    for (int k = 0; k < map.n_inputs(); ++k) {
      if (!map.acts_on(box, k)) continue;
      acts_on.append(k);
      mins.append(map.axis(box, k).min);
      extents.append(map.axis(box, k).extent);
    }
    boxes.append(py::dict("outside"_a = outsides[static_cast<int>(map.outside(box))],
                          "inputs"_a = acts_on, "min"_a = mins, "extent"_a = extents));
  }
  return py::dict("columns"_a = columns, "boxes"_a = boxes, "words"_a = inputs.map_words);
}

py::dict placed(const auto& leaf) {
  py::dict description = describe(leaf);
  description["math"] = name_of(leaf.math);
  description["words"] = leaf.settings;
  description["first_input"] = leaf.inputs.first;
  description["input_map"] = describe(leaf.inputs);
  description["first_output"] = leaf.first_output;
  return description;
}

py::dict describe(const Plan& plan, std::optional<float> max_level) {
  py::list tables, fixed, reductions;
  for (const TableLeaf& leaf : plan.tables) {
    tables.append(py::dict(**placed(leaf), "n_active_levels"_a = leaf.n_active_levels(max_level)));
  }
  for (const FixedLeaf& leaf : plan.fixed) fixed.append(placed(leaf));
  for (const Reduction& reduction : plan.reductions) {
    py::list parts;
    for (const Plan& part : reduction.parts) parts.append(describe(part, max_level));
    reductions.append(py::dict("is_product"_a = reduction.is_product, "parts"_a = parts,
                               "first_output"_a = reduction.first_output,
                               "width"_a = reduction.width));
  }
  return py::dict("tables"_a = tables, "fixed"_a = fixed, "reductions"_a = reductions);
}

}  // namespace

void bind_plan(py::module_& module) {
  module.def("plan", [](const Model& model) {
    return describe(EncodingDescription::of(model).plan, model.max_level());
  });
  module.def("embedded_files", [] {
    py::dict texts;
    for (const cuda::EmbeddedFile& file : cuda::embedded_files()) texts[file.name] = file.text;
    return texts;
  });
}

}  // namespace tinyenc::bindings
