#pragma once

#include "core/backend.h"
#include "core/request.h"

namespace tinyenc {

/// Which of a function and its derivative along the request's direction is meant.
enum class Order { Value, Tangent };

/// Composes an encoding's results from the loops of a back end. Of the request it reads the inputs,
/// the parameters and their directions, and it adds to the gradients that are asked for.
class EncodingEvaluator {
 public:
  EncodingEvaluator(const Request& request, const Call& call, Backend& backend, Scratch& scratch)
      : request_(request), call_(call), backend_(backend), scratch_(scratch) {}

  /// Lets the back end reorder the points for this table's loops, in scratch that stays taken.
  void sort_points_for(const TableLeaf& leaf);
  void outputs(const Plan& plan, Order order, View y);
  /// Adds the gradients of sum(dy * y), or their derivative along the direction, in which dy may
  /// move too.
  void gradients(const Plan& plan, Order order, ConstView dy, ConstView dy_direction = {});
  void clear(View view);

  Operands operands(bool moves_x) const;
  int n_active_levels(const TableLeaf& leaf) const;

 private:
  void scatter(const TableLeaf& leaf, Order order, ConstView dy, ConstView dy_direction);
  void table_input_gradient(const TableLeaf& leaf, Order order, ConstView dy);
  void fixed_input_gradient(std::span<const FixedLeaf> leaves, Order order, ConstView dy);
  void reduction_outputs(const Reduction& reduction, Order order, View y);
  void product_gradients(const Reduction& product, Order order, ConstView dy);
  void gradients_part_by_part(const Reduction& product, Order order, ConstView dy);
  template <class Visit>
  void for_each_slice(const Reduction& reduction, Visit visit);
  bool joins(const Reduction& reduction) const;
  Operands joined_operands(Order order) const;
  Parts parts_of(const Reduction& reduction, Order order, bool leaves_links);
  View take(const Reduction& reduction, int count);
  Operands operands_of(const TableLeaf& leaf, bool moves_x) const;
  bool moves_x(Order order) const { return order == Order::Tangent && request_.direction.x; }

  const Request& request_;
  const Call& call_;
  Backend& backend_;
  Scratch& scratch_;
  const TableLeaf* sorted_leaf_ = nullptr;
  const void* sorted_points_ = nullptr;
};

}  // namespace tinyenc
