#include "core/evaluator.h"

#include <algorithm>

namespace tinyenc {
namespace {

/// Hands out a caller's buffer as a stack.
class Scratch {
 public:
  static constexpr std::size_t alignment = 256;

  /// Gives back on leaving a scope all that was taken in it. Work on a stream runs in order, so
  /// the memory may be used again at once.
  class Scope {
   public:
    explicit Scope(Scratch& scratch) : scratch_(scratch), used_(scratch.used_) {}
    ~Scope() { scratch_.used_ = used_; }

   private:
    Scratch& scratch_;
    std::size_t used_;
  };

  explicit Scratch(const void* buffer) : start_(align(reinterpret_cast<std::uintptr_t>(buffer))) {}

  void* take(std::size_t n_bytes) {
    const std::uintptr_t address = start_ + used_;
    used_ = align(used_ + n_bytes);
    peak_ = std::max(peak_, used_);
    return reinterpret_cast<void*>(address);
  }

  /// Enough for a buffer at any address.
  std::size_t peak() const { return peak_ == 0 ? 0 : peak_ + alignment - 1; }

 private:
  static std::size_t align(std::size_t n) { return (n + alignment - 1) / alignment * alignment; }

  std::uintptr_t start_;
  std::size_t used_ = 0, peak_ = 0;
};

/// Lets the code that takes scratch also measure it, so that the two cannot disagree.
class IdleBackend final : public Backend {
  void clear(void*, std::size_t) override {}
  void gather(const TableLeaf&, int, const Operands&, View) override {}
  void scatter(const TableLeaf&, int, const Operands&, ConstView, void*, void*) override {}
  void input_gradient(const TableLeaf&, int, const Operands&, ConstView, View) override {}
  void evaluate(std::span<const FixedLeaf>, const Operands&, View) override {}
  void input_gradient(std::span<const FixedLeaf>, const Operands&, ConstView, View) override {}
  void reduce(const Parts&, View) override {}
};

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

/// Which of a function and its derivative along the request's direction is meant.
enum class Order { Value, Tangent };

class Evaluator {
 public:
  Evaluator(const Request& request, const Call& call, Backend& backend)
      : request_(request), call_(call), backend_(backend), scratch_(call.workspace.data()) {}

  std::size_t run(const Plan& plan) {
    const Params& params = request_.params;
    if (params.mode == GradientMode::Overwrite && params.size > 0) {
      backend_.clear(params.gradient, params.size * size_of(request_.x.dtype));
    }
    if (request_.x.n_points == 0) return 0;

    const bool is_first_order =
        request_.operation == Operation::Forward || request_.operation == Operation::Backward;
    const Order order = is_first_order ? Order::Value : Order::Tangent;
    if (request_.y) outputs(plan, order, *request_.y);
    if (request_.dx) clear(*request_.dx);
    if (request_.dx || params.mode != GradientMode::Ignore) gradients(plan, order, request_.dy);
    return scratch_.peak();
  }

 private:
  void clear(View view) {
    if ((view.feature_stride == 1 || view.n_features == 1) &&
        view.point_stride == view.n_features) {
      backend_.clear(view.data, view.n_points * view.n_features * size_of(view.dtype));
    } else {
      backend_.reduce({}, view);  // an empty sum
    }
  }

  void outputs(const Plan& plan, Order order, View y) {
    const bool moves_x = order == Order::Tangent && request_.direction.x;
    for (const TableLeaf& leaf : plan.tables) {
      Operands own = operands_of(leaf, moves_x);
      if (order == Order::Tangent) {
        // The output is linear in the parameters: along them alone, the direction is the table.
        (moves_x ? own.params_direction : own.params) = request_.direction.params;
      }
      const int n_active = own.params ? n_active_levels(leaf) : 0;
      const std::int64_t width = n_active * leaf.n_features;
      if (n_active > 0) backend_.gather(leaf, n_active, own, columns(y, leaf.first_output, width));
      if (width < leaf.width()) clear(columns(y, leaf.first_output + width, leaf.width() - width));
    }
    for_each_adjacent_run(plan.fixed, [&](auto leaves, std::int64_t first, std::int64_t width) {
      if (order == Order::Value || moves_x) {
        backend_.evaluate(leaves, operands(moves_x), columns(y, first, width));
      } else {
        clear(columns(y, first, width));
      }
    });
    for (const Reduction& reduction : plan.reductions) {
      const Scratch::Scope scope(scratch_);
      backend_.reduce(parts_of(reduction, order),
                      columns(y, reduction.first_output, reduction.width));
    }
  }

  /// Adds the gradients of sum(dy * y), or their derivative along the direction.
  void gradients(const Plan& plan, Order order, ConstView dy) {
    const bool moves_x = order == Order::Tangent && request_.direction.x;
    for (const TableLeaf& leaf : plan.tables) {
      table_gradients(leaf, order, columns(dy, leaf.first_output, leaf.width()));
    }
    if (request_.dx && (order == Order::Value || moves_x)) {
      for_each_adjacent_run(plan.fixed, [&](auto leaves, std::int64_t first, std::int64_t width) {
        if (std::ranges::all_of(leaves, [](auto& leaf) { return leaf.group_inputs == 0; })) return;
        backend_.input_gradient(leaves, operands(moves_x), columns(dy, first, width), *request_.dx);
      });
    }
    for (const Reduction& reduction : plan.reductions) {
      const ConstView own_dy = columns(dy, reduction.first_output, reduction.width);
      if (reduction.is_product) {
        product_gradients(reduction, order, own_dy);
      } else {
        for (const Plan& part : reduction.parts) gradients(part, order, own_dy);
      }
    }
  }

  void table_gradients(const TableLeaf& leaf, Order order, ConstView dy) {
    const int n_active = n_active_levels(leaf);
    if (n_active == 0) return;
    const bool moves_x = order == Order::Tangent && request_.direction.x;
    if (order == Order::Tangent && leaf.n_corners == 1) return;  // piecewise constant
    Operands own = operands_of(leaf, moves_x);

    if (request_.params.mode != GradientMode::Ignore && (order == Order::Value || moves_x)) {
      const Scratch::Scope scope(scratch_);
      const bool in_fixed_point = call_.deterministic && call_.device != cpu_device;
      backend_.scatter(leaf, n_active, own, dy, request_.params.gradient,
                       in_fixed_point ? scratch_.take(deterministic_scatter_bytes(leaf)) : nullptr);
    }
    if (!request_.dx || leaf.n_corners == 1) return;
    const View dx = columns(*request_.dx, leaf.first_input, leaf.n_inputs);
    if (order == Order::Value || (moves_x && leaf.is_curved)) {
      backend_.input_gradient(leaf, n_active, own, dy, dx);
    }
    if (order == Order::Tangent && request_.direction.params) {
      own.x_direction = {};
      own.params = request_.direction.params;
      backend_.input_gradient(leaf, n_active, own, dy, dx);
    }
  }

  /// A part's upstream gradient is dy times the other parts, which move along the direction too.
  void product_gradients(const Reduction& product, Order order, ConstView dy) {
    const Scratch::Scope scope(scratch_);
    Parts others = parts_of(product, order);
    others.factor = dy;
    const View part_dy = take(product, 1);
    for (others.skipped = 0; others.skipped < others.n_parts; ++others.skipped) {
      const Plan& part = product.parts[others.skipped];
      Parts values = others;
      values.tangents = nullptr;
      backend_.reduce(values, part_dy);
      gradients(part, order, part_dy);
      if (order == Order::Tangent) {
        backend_.reduce(others, part_dy);
        gradients(part, Order::Value, part_dy);
      }
    }
  }

  Parts parts_of(const Reduction& reduction, Order order) {
    const int n_parts = static_cast<int>(reduction.parts.size());
    const auto evaluate_parts = [&](Order part_order) {
      const View all = take(reduction, n_parts);
      for (int i = 0; i < n_parts; ++i) {
        outputs(reduction.parts[i], part_order,
                columns(all, i * all.n_points * reduction.width, reduction.width));
      }
      return all.data;
    };
    Parts parts{reduction.is_product, n_parts, request_.x.dtype};
    parts.values = evaluate_parts(reduction.is_product ? Order::Value : order);
    if (reduction.is_product && order == Order::Tangent) parts.tangents = evaluate_parts(order);
    return parts;
  }

  /// The first of `count` adjacent arrays that are shaped like a reduction's output.
  View take(const Reduction& reduction, int count) {
    const ConstView& x = request_.x;
    return {scratch_.take(count * x.n_points * reduction.width * size_of(x.dtype)), x.dtype,
            x.n_points, reduction.width};
  }

  Operands operands(bool moves_x) const {
    return {request_.x, moves_x ? *request_.direction.x : ConstView{}, request_.params.values,
            nullptr, request_.params.dtype};
  }

  Operands operands_of(const TableLeaf& leaf, bool moves_x) const {
    Operands own = operands(moves_x);
    own.x = columns(own.x, leaf.first_input, leaf.n_inputs + (leaf.lod != math::Lod::None));
    own.x_direction = columns(own.x_direction, leaf.first_input, leaf.n_inputs);
    return own;
  }

  int n_active_levels(const TableLeaf& leaf) const {
    int count = leaf.n_levels();
    while (call_.max_level && count > 0 &&
           math::level_weight(math::Lod::Hard, *call_.max_level, count - 1, leaf.n_levels()) == 0) {
      --count;
    }
    return count;
  }

  const Request& request_;
  const Call& call_;
  Backend& backend_;
  Scratch scratch_;
};

}  // namespace

void evaluate(const Plan& plan, const Request& request, const Call& call, Backend& backend) {
  Evaluator(request, call, backend).run(plan);
}

std::size_t workspace_size(const Plan& plan, const Request& request, const Call& call) {
  if (plan.reductions.empty() && !call.deterministic) return 0;
  Call unbounded = call;
  unbounded.workspace = {};
  unbounded.max_level = {};
  IdleBackend idle;
  return Evaluator(request, unbounded, idle).run(plan);
}

}  // namespace tinyenc
