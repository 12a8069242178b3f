// Hands an encoding's plan to the shader export. The `settings` of a maths are the generic
// arguments of its struct in python/tinyenc/export/shaders/, and its `constants` are the fields.
#include "core/plan.h"

#include <pybind11/stl.h>

#include "bindings/bindings.h"
#include "tinyenc/model.h"

namespace tinyenc::bindings {
namespace {

namespace py = pybind11;
using namespace py::literals;

template <class Value>
std::vector<Value> first(const Value* values, std::int64_t count) {
  return {values, values + count};
}

py::tuple settings(const auto&) { return py::tuple(); }

py::tuple settings(const math::Constant& maths) { return py::make_tuple(maths.width); }

py::tuple settings(const math::OneBlob& maths) { return py::make_tuple(maths.n_bins); }

py::tuple settings(const math::SphericalHarmonics& maths) { return py::make_tuple(maths.degree); }

py::tuple settings(const math::Permuto& maths) {
  return py::make_tuple(maths.n_dims, maths.n_gradient_dims);
}

py::tuple settings(const math::Grid& maths) {
  constexpr const char* names[] = {"Interpolation.Nearest", "Interpolation.Linear",
                                   "Interpolation.Smoothstep"};
  return py::make_tuple(maths.n_dims, maths.n_corners(),
                        names[static_cast<int>(maths.interpolation)], maths.has_rng_levels != 0);
}

py::tuple constants(const auto&...) { return py::tuple(); }

py::tuple constants(const math::Constant& maths) { return py::make_tuple(maths.value); }

py::tuple constants(const math::Identity& maths) {
  return py::make_tuple(maths.scale, maths.offset);
}

py::tuple constants(const math::SphericalHarmonics& maths) {
  return py::make_tuple(first(maths.norms, maths.degree * (maths.degree + 1) / 2));
}

py::tuple constants(const math::Permuto& maths, const math::Permuto::Level& level) {
  return py::make_tuple(level.rows, first(level.scales, maths.n_dims),
                        first(level.shifts, maths.n_dims));
}

py::tuple constants(const math::Grid& maths, const math::Grid::Level& level) {
  constexpr const char* names[] = {"Indexing.Sum", "Indexing.Xor", "Indexing.Rng"};
  return py::make_tuple(level.scale, level.rows, names[static_cast<int>(level.indexing)],
                        first(level.factors, maths.n_dims));
}

template <class Math>
py::dict describe(const TableLeaf& leaf) {
  constexpr const char* details[] = {"full", "hard", "soft"};
  const auto maths = from_words<Math>(leaf.settings.data());
  py::list levels, offsets;
  for (std::size_t l = 0; l < leaf.levels.size(); ++l) {
    levels.append(constants(maths, from_words<typename Math::Level>(
                                       &leaf.level_constants[l * leaf.words_per_level()])));
    offsets.append(leaf.levels[l].offset);
  }
  return py::dict("settings"_a = settings(maths), "levels"_a = levels, "offsets"_a = offsets,
                  "n_inputs"_a = leaf.n_inputs, "n_features"_a = leaf.n_features,
                  "n_corners"_a = leaf.n_corners, "detail"_a = details[static_cast<int>(leaf.lod)]);
}

template <class Math>
py::dict describe(const FixedLeaf& leaf) {
  const auto maths = from_words<Math>(leaf.settings.data());
  return py::dict("settings"_a = settings(maths), "constants"_a = constants(maths),
                  "n_groups"_a = leaf.n_groups, "group_inputs"_a = leaf.group_inputs,
                  "n_steps"_a = maths.n_steps(), "step_width"_a = maths.step_width());
}

py::dict placed(py::dict description, const auto& leaf) {
  description["math"] = name_of(leaf.math);
  description["first_input"] = leaf.first_input;
  description["first_output"] = leaf.first_output;
  return description;
}

py::dict describe(const Plan& plan) {
  py::list tables, fixed, reductions;
#define TINYENC_DESCRIBE(Name) \
  if (leaf.math == MathId::Name) into.append(placed(describe<math::Name>(leaf), leaf));
  for (py::list& into = tables; const TableLeaf& leaf : plan.tables) {
    TINYENC_TABLE_MATHS(TINYENC_DESCRIBE)
  }
  for (py::list& into = fixed; const FixedLeaf& leaf : plan.fixed) {
    TINYENC_FIXED_MATHS(TINYENC_DESCRIBE)
  }
#undef TINYENC_DESCRIBE
  for (const Reduction& reduction : plan.reductions) {
    py::list parts;
    for (const Plan& part : reduction.parts) parts.append(describe(part));
    reductions.append(py::dict("is_product"_a = reduction.is_product, "parts"_a = parts,
                               "first_output"_a = reduction.first_output,
                               "width"_a = reduction.width));
  }
  return py::dict("tables"_a = tables, "fixed"_a = fixed, "reductions"_a = reductions);
}

}  // namespace

void bind_plan(py::module_& module) {
  module.def("plan",
             [](const Model& model) { return describe(Description::of(model.encoding()).plan); });
}

}  // namespace tinyenc::bindings
