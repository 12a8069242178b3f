#include "core/encoding_evaluator.h"

#include <algorithm>

#include "core/integers.h"

namespace tinyenc {
namespace {

template <class Visit>
void for_each_adjacent_run(std::span<const FixedLeaf> leaves, Visit visit) {
  for (std::size_t begin = 0, end = 0; begin < leaves.size(); begin = end) {
    const std::int64_t first = leaves[begin].first_output;
    std::int64_t width = 0;
    while (end < leaves.size() && leaves[end].first_output == first + width) {
      width += leaves[end++].width();
    }
    visit(leaves.subspan(begin, end - begin), first, width);
  }
}

/// The CPU takes a reduction in slices of the batch, so that its parts' arrays stay small.
/// Their size does not depend on the threads, and so neither does the order of any sum.
constexpr std::int64_t cpu_values_per_part = 1 << 20;

/// A Product's derivatives lay its parts out in groups, with one slot between each two for a link.
constexpr int parts_per_group = 8;

int linked_slot(int part) { return part + part / parts_per_group; }
int link_before(int group) { return group * (parts_per_group + 1) - 1; }

}  // namespace

void EncodingEvaluator::clear(View view) {
  if ((view.feature_stride == 1 || view.n_features == 1) && view.point_stride == view.n_features) {
    backend_.clear(view.data, view.n_points * view.n_features * size_of(view.dtype));
  } else {
    backend_.reduce({}, view);  // an empty sum
  }
}

void EncodingEvaluator::sort_points_for(const TableLeaf& leaf) {
  // A gather alone gains too little, since it then writes its output in scattered pieces.
  if (request_.is_directed() || request_.params.mode == GradientMode::Ignore) return;
  sorted_leaf_ = &leaf;
  sorted_points_ = backend_.sort_points(leaf, operands_of(leaf, false), scratch_);
}

void EncodingEvaluator::outputs(const Plan& plan, Order order, View y) {
  for (const TableLeaf& leaf : plan.tables) {
    Operands own = operands_of(leaf, moves_x(order));
    if (order == Order::Tangent) {
      // The output is linear in the parameters: along them alone, the direction is the table.
      (moves_x(order) ? own.params_direction : own.params) = request_.direction.params;
    }
    const int n_active = own.params ? n_active_levels(leaf) : 0;
    const std::int64_t width = n_active * leaf.n_features;
    if (n_active > 0) backend_.gather(leaf, n_active, own, columns(y, leaf.first_output, width));
    if (width < leaf.width()) clear(columns(y, leaf.first_output + width, leaf.width() - width));
  }
  for_each_adjacent_run(plan.fixed, [&](auto leaves, std::int64_t first, std::int64_t width) {
    if (order == Order::Value || moves_x(order)) {
      backend_.evaluate(leaves, operands(moves_x(order)), columns(y, first, width));
    } else {
      clear(columns(y, first, width));
    }
  });
  for (const Reduction& reduction : plan.reductions) {
    reduction_outputs(reduction, order, columns(y, reduction.first_output, reduction.width));
  }
}

void EncodingEvaluator::gradients(const Plan& plan, Order order, ConstView dy,
                                  ConstView dy_direction) {
  // A gradient is linear in dy, so where dy moves it gains the plain gradient for that direction.
  const auto for_both = [&](std::int64_t first, std::int64_t width, auto add) {
    add(order, columns(dy, first, width));
    if (dy_direction.data) add(Order::Value, columns(dy_direction, first, width));
  };
  for (const TableLeaf& leaf : plan.tables) {
    scatter(leaf, order, columns(dy, leaf.first_output, leaf.width()),
            columns(dy_direction, leaf.first_output, leaf.width()));
    for_both(leaf.first_output, leaf.width(),
             [&](Order each, ConstView own) { table_input_gradient(leaf, each, own); });
  }
  for_each_adjacent_run(plan.fixed, [&](auto leaves, std::int64_t first, std::int64_t width) {
    for_both(first, width,
             [&](Order each, ConstView own) { fixed_input_gradient(leaves, each, own); });
  });
  for (const Reduction& reduction : plan.reductions) {
    for_both(reduction.first_output, reduction.width, [&](Order each, ConstView own) {
      if (reduction.is_product) return product_gradients(reduction, each, own);
      for (const Plan& part : reduction.parts) gradients(part, each, own);
    });
  }
}

void EncodingEvaluator::scatter(const TableLeaf& leaf, Order order, ConstView dy,
                                ConstView dy_direction) {
  const int n_active = n_active_levels(leaf);
  if (n_active == 0 || request_.params.mode == GradientMode::Ignore) return;
  const bool moves_weights = moves_x(order) && leaf.n_corners > 1;
  Operands own = operands_of(leaf, moves_weights);
  if (moves_weights) {
    own.dy_direction = dy_direction;
  } else if (order == Order::Tangent) {
    if (!dy_direction.data) return;
    dy = dy_direction;
  }
  const Scratch::Scope scope(scratch_);
  const bool sums_integers = call_.deterministic && call_.device != cpu_device;
  if (request_.postponed && !sums_integers && !scratch_.is_measuring()) {
    return request_.postponed->push_back({&leaf, n_active, own, dy, request_.params.gradient});
  }
  backend_.scatter(leaf, n_active, own, dy, request_.params.gradient,
                   sums_integers ? scratch_.take(deterministic_scatter_bytes(leaf)) : nullptr);
}

void EncodingEvaluator::table_input_gradient(const TableLeaf& leaf, Order order, ConstView dy) {
  const int n_active = n_active_levels(leaf);
  if (n_active == 0 || !request_.dx || leaf.n_corners == 1) return;
  Operands own = operands_of(leaf, moves_x(order));
  const View dx = leaf.inputs.part_of(*request_.dx);
  if (order == Order::Value || (moves_x(order) && (leaf.is_curved || leaf.inputs.is_curved()))) {
    backend_.input_gradient(leaf, n_active, own, dy, dx);
  }
  if (order == Order::Tangent && request_.direction.params) {
    own.x_direction = {};
    own.params = request_.direction.params;
    backend_.input_gradient(leaf, n_active, own, dy, dx);
  }
}

void EncodingEvaluator::fixed_input_gradient(std::span<const FixedLeaf> leaves, Order order,
                                             ConstView dy) {
  if (!request_.dx || (order == Order::Tangent && !moves_x(order))) return;
  if (std::ranges::all_of(leaves, [](auto& leaf) { return leaf.group_inputs == 0; })) return;
  backend_.input_gradient(leaves, operands(moves_x(order)), dy, *request_.dx);
}

bool EncodingEvaluator::joins(const Reduction& reduction) const {
  return reduction.has_like_tables && call_.device != cpu_device;
}

Operands EncodingEvaluator::joined_operands(Order order) const {
  Operands all = operands(moves_x(order));
  if (order == Order::Tangent) all.params_direction = request_.direction.params;
  return all;
}

/// Calls visit(evaluator, first point, count), where the evaluator has those points alone.
template <class Visit>
void EncodingEvaluator::for_each_slice(const Reduction& reduction, Visit visit) {
  const std::int64_t n_points = request_.x.n_points;
  const std::int64_t size = call_.device == cpu_device
                                ? round_up(divide_up(cpu_values_per_part, reduction.width), 256)
                                : n_points;
  for (std::int64_t first = 0; first < n_points; first += size) {
    const std::int64_t count = std::min(size, n_points - first);
    const Scratch::Scope scope(scratch_);
    Request request = rows(request_, first, count);
    request.postponed = nullptr;  // The parts' arrays end with this scope.
    EncodingEvaluator slice(request, call_, backend_, scratch_);
    visit(slice, first, count);
    if (scratch_.is_measuring()) break;  // No slice takes more than the first.
  }
}

void EncodingEvaluator::reduction_outputs(const Reduction& reduction, Order order, View y) {
  if (!joins(reduction)) {
    return for_each_slice(reduction, [&](auto& slice, std::int64_t first, std::int64_t count) {
      backend_.reduce(slice.parts_of(reduction, order, false), rows(y, first, count));
    });
  }
  const TableLeaf& shape = reduction.parts.front().tables.front();
  const bool is_zero =
      order == Order::Tangent && !request_.direction.x && !request_.direction.params;
  const int n_active = is_zero ? 0 : n_active_levels(shape);
  const std::int64_t width = n_active * shape.n_features;
  if (n_active > 0) {
    backend_.gather_joined(reduction, n_active, joined_operands(order), columns(y, 0, width));
  }
  if (width < y.n_features) clear(columns(y, width, y.n_features - width));
}

void EncodingEvaluator::product_gradients(const Reduction& product, Order order, ConstView dy) {
  if (order == Order::Tangent && !request_.direction.x && !request_.direction.params) return;
  if (!joins(product) || call_.deterministic) {
    return for_each_slice(product, [&](auto& slice, std::int64_t first, std::int64_t count) {
      slice.gradients_part_by_part(product, order, rows(dy, first, count));
    });
  }
  const int n_active = n_active_levels(product.parts.front().tables.front());
  if (n_active == 0) return;
  const Params& params = request_.params;
  backend_.product_gradients(product, n_active, joined_operands(order), dy,
                             params.mode == GradientMode::Ignore ? nullptr : params.gradient,
                             request_.dx.value_or(View{}));
}

/// A part's upstream gradient is dy times the other parts, which move along the direction too.
///
/// To keep that linear in the number of parts, a link between each two groups stands for all the
/// parts beyond it. It holds the product of the later ones until the group before it is done, and
/// then that of the earlier ones. A group with the links at its ends thus makes the whole product.
void EncodingEvaluator::gradients_part_by_part(const Reduction& product, Order order,
                                               ConstView dy) {
  const Parts all = parts_of(product, order, true);
  const View part_dy = take(product, 1);
  const auto slot_in = [&](const void* slots, int slot) {
    View view = part_dy;
    view.data = offset_by(slots, slot * view.n_points * view.n_features, view.dtype);
    return view;
  };
  const auto multiply_others = [&](int group, int slot, Order of, ConstView factor, View into) {
    const int first = std::max(0, link_before(group));
    Parts others = all;
    others.n_parts = std::min(all.n_parts, link_before(group + 1) + 1) - first;
    others.values = slot_in(all.values, first).data;
    others.tangents = of == Order::Tangent ? slot_in(all.tangents, first).data : nullptr;
    others.skipped = slot - first;
    others.factor = factor;
    backend_.reduce(others, into);
  };
  const auto fill_link = [&](int group, int link) {
    multiply_others(group, link, Order::Value, {}, slot_in(all.values, link));
    if (all.tangents) multiply_others(group, link, Order::Tangent, {}, slot_in(all.tangents, link));
  };

  const int n_parts = static_cast<int>(product.parts.size());
  for (int group = (n_parts - 1) / parts_per_group; group > 0; --group) {
    fill_link(group, link_before(group));
  }
  for (int i = 0; i < n_parts; ++i) {
    const int group = i / parts_per_group;
    if (group > 0 && i % parts_per_group == 0) fill_link(group - 1, link_before(group));
    multiply_others(group, linked_slot(i), Order::Value, dy, part_dy);
    gradients(product.parts[i], order, part_dy);
    if (order == Order::Tangent) {
      multiply_others(group, linked_slot(i), order, dy, part_dy);
      gradients(product.parts[i], Order::Value, part_dy);
    }
  }
}

Parts EncodingEvaluator::parts_of(const Reduction& reduction, Order order, bool leaves_links) {
  const int n_parts = static_cast<int>(reduction.parts.size());
  const auto slot_of = [&](int part) { return leaves_links ? linked_slot(part) : part; };
  Parts parts{reduction.is_product, slot_of(n_parts - 1) + 1, request_.x.dtype};
  const auto evaluate_parts = [&](Order part_order) {
    const View all = take(reduction, parts.n_parts);
    for (int i = 0; i < n_parts; ++i) {
      outputs(reduction.parts[i], part_order, rows(all, slot_of(i) * all.n_points, all.n_points));
    }
    return all.data;
  };
  parts.values = evaluate_parts(reduction.is_product ? Order::Value : order);
  if (reduction.is_product && order == Order::Tangent) parts.tangents = evaluate_parts(order);
  return parts;
}

/// The first of `count` adjacent arrays that are shaped like a reduction's output.
View EncodingEvaluator::take(const Reduction& reduction, int count) {
  const ConstView& x = request_.x;
  return rows(scratch_.take(x.dtype, count * x.n_points, reduction.width), 0, x.n_points);
}

Operands EncodingEvaluator::operands(bool moves_x) const {
  return {request_.x, moves_x ? *request_.direction.x : ConstView{}, request_.params.values,
          nullptr, request_.params.dtype};
}

Operands EncodingEvaluator::operands_of(const TableLeaf& leaf, bool moves_x) const {
  Operands own = operands(moves_x);
  own.x = leaf.inputs.part_of(own.x);
  own.x_direction = leaf.inputs.part_of(own.x_direction);
  if (&leaf == sorted_leaf_) {
    own.sorted_points = sorted_points_;
    own.order = request_.order;
  }
  return own;
}

int EncodingEvaluator::n_active_levels(const TableLeaf& leaf) const {
  return leaf.n_active_levels(call_.max_level);
}

}  // namespace tinyenc
