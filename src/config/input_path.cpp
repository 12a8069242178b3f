#include "config/input_path.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tinyenc::config {
namespace {

using math::Outside;

constexpr math::BoxAxis unit_axis = {0, 1};

bool is_unit(math::BoxAxis axis) { return axis.min == 0 && axis.extent == 1; }

}  // namespace

InputPath::InputPath(std::span<const double> origin) {
  for (const double start : origin) inputs_.push_back({int(inputs_.size()), {-start, 1}});
}

InputPath InputPath::picking(std::span<const int> inputs) const {
  InputPath path;
  path.stages_ = stages_;
  for (const int input : inputs) path.inputs_.push_back(inputs_[input]);
  return path;
}

InputPath InputPath::picking(int first, int count) const {
  std::vector<int> inputs(count);
  std::iota(inputs.begin(), inputs.end(), first);
  return picking(inputs);
}

InputPath InputPath::through(const Box& box) const {
  InputPath path = *this;
  const std::span inside(path.inputs_.data(), box.axes.size());
  for (std::size_t k = 0; k < inside.size(); ++k) {
    const auto [min, extent] = inside[k].pending;
    inside[k].pending = {min + box.axes[k].min * extent, extent * box.axes[k].extent};
  }
  if (box.outside == Outside::Extend) return path;
  path.stages_.push_back({box.outside, {inside.begin(), inside.end()}});
  for (Input& input : inside) input.pending = unit_axis;
  return path;
}

bool InputPath::is_plain_range() const {
  int next = inputs_.front().column;
  return stages_.empty() && std::ranges::all_of(inputs_, [&](const Input& input) {
           return input.column == next++ && is_unit(input.pending);
         });
}

LeafInputs InputPath::for_leaf() const {
  if (is_plain_range()) return {inputs_.front().column, std::ssize(inputs_)};
  std::vector<Stage> stages = stages_;
  Stage& last = stages.emplace_back(Stage{Outside::Extend, inputs_});
  std::erase_if(last.inputs, [](const Input& input) { return is_unit(input.pending); });
  if (last.inputs.empty()) stages.pop_back();

  std::vector<int> columns;
  for (const Input& input : inputs_) columns.push_back(input.column);
  for (const Stage& stage : stages) {
    for (const Input& input : stage.inputs) {
      if (stage.outside >= Outside::Contract && std::ranges::count(columns, input.column) == 0) {
        columns.push_back(input.column);
      }
    }
  }

  PackedStructs words = {std::uint32_t(columns.size()), std::uint32_t(stages.size())};
  words.insert(words.end(), columns.begin(), columns.end());
  for (const Stage& stage : stages) {
    std::uint32_t acts_on = 0;
    std::vector<math::BoxAxis> axes(columns.size(), unit_axis);
    for (const Input& input : stage.inputs) {
      const std::size_t k = std::ranges::find(columns, input.column) - columns.begin();
      if (k == columns.size()) continue;
      acts_on |= 1u << k;
      axes[k] = input.pending;
    }
    const PackedStructs packed = pack_structs<math::BoxAxis>(axes);
    words.insert(words.end(), {std::uint32_t(stage.outside), acts_on});
    words.insert(words.end(), packed.begin(), packed.end());
  }
  return {0, std::ssize(inputs_), std::move(words)};
}

std::vector<double> origin_of(const Plan& plan, int n_columns) {
  std::vector<double> origin(n_columns), narrowest(n_columns, INFINITY);
  for_each_leaf(plan, [&](const auto& leaf) {
    const math::StoredInputMap map = leaf.inputs.map();
    for (int k = 0; leaf.inputs.is_mapped() && k < map.n_inputs(); ++k) {
      int box = 0;
      while (box < map.n_boxes() && !map.acts_on(box, k)) ++box;
      if (box == map.n_boxes() || map.axis(box, k).extent >= narrowest[map.column(k)]) continue;
      const auto [min, extent] = map.axis(box, k);
      narrowest[map.column(k)] = extent;
      origin[map.column(k)] = std::abs(min) > 2 * extent ? min : 0;
    }
  });
  return origin;
}

}  // namespace tinyenc::config
