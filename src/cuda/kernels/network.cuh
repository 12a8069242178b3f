// What the fused and the general kernels of a network share: the scales, and the two ends.
#pragma once

#include "cuda/kernels/tensor_cores.cuh"

namespace tinyenc::cuda {

/// The power of two, 1 or more, that brings the largest tangent near 1. A second derivative of a
/// mean over a large batch would otherwise underflow in float16.
TINYENC_FN float tangent_scale(const u32* largest_tangent) {
  if (!largest_tangent) return 1;
  return math::power_of_two(min(max(127 - int(*largest_tangent >> 23), 0), 60));
}

/// Memory delivers this much at a time.
inline constexpr int prefetch_bytes = 64;

TINYENC_FN void prefetch(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

/// Some columns of a matrix, from `first` on. Those from `end` on do not exist.
struct Columns {
  int first, end;
};

/// Where a layer's matrix has the weights of its inputs from `column` on. A kernel pads the
/// previous layer's outputs to whole blocks before it appends the features, and a matrix does not.
TINYENC_FN Columns weights_of_inputs(int column, int n_from_previous, int n_inputs) {
  const int gap = padded(n_from_previous) - n_from_previous;
  if (gap == 0 || n_from_previous == n_inputs) return {column, n_inputs};
  return column < n_from_previous + gap ? Columns{column, n_from_previous}
                                        : Columns{column - gap, n_inputs};
}

/// The types of a network's kernel, and its reads and writes in the caller's units.
template <class C>
struct NetworkEnds {
  using T = TypeOf<C::network_type>;
  using Real = TypeOf<sizeof(T) == 8 ? 3 : 2>;
  using Along = math::Along<Real, C::directed != 0>;
  using Number = typename Along::Number;
  static constexpr int n_orders = 1 + C::directed;

  const NetworkArguments& arguments;
  const Real direction_scale = C::directed ? tangent_scale(arguments.largest_tangent) : 1;

  /// What turns a gradient of that order back into the caller's units.
  TINYENC_FN Real gradient_unit(int order = C::directed) const {
    return math::reciprocal(order == 0 ? Real(arguments.loss_scale)
                                       : arguments.loss_scale * direction_scale);
  }

  static TINYENC_FN Block<Number> joined(const Block<Real>& value, const Block<Real>& tangent) {
    return each([](Real a, Real b) { return Along::make(a, b); }, value, tangent);
  }

  /// The outputs or their gradient. Strides that are constants save most of the work on addresses,
  /// which is a quarter of a small network's time.
  static TINYENC_FN Array at_end(const Array& array) {
    if constexpr (requires { requires C::dense_outputs > 0; }) {
      return {{array.data, C::dense_outputs, 1}, C::dense_outputs % 4 == 0};
    } else {
      return array;
    }
  }

  /// The last activation's values, scaled and offset.
  TINYENC_FN Block<Number> in_units(const Place& place, int n_outputs,
                                    const Block<Number>& y) const {
    if constexpr (!C::has_output_units) return y;
    return each(
        [](Number x, Real scale, Real offset) {
          using math::fma;
          return fma(x, scale, offset);
        },
        y, units(place, n_outputs, 0), units(place, n_outputs, 1));
  }

  /// Turns a gradient of the outputs into that of the last activation's values.
  TINYENC_FN Block<Number> before_units(const Place& place, int n_outputs,
                                        const Block<Number>& dy) const {
    if constexpr (!C::has_output_units) return dy;
    return each([](Number d, Real scale) { return d * scale; }, dy, units(place, n_outputs, 0));
  }

  TINYENC_FN Block<Real> units(const Place& place, int n_outputs, int row) const {
    Block<Real> block;
    TINYENC_UNROLL
    for (auto& values : block.at) {
      read_four<Real>({arguments.output_units, false}, row, place.feature(), n_outputs, values);
    }
    return block;
  }

  TINYENC_FN void write_output(const Place& place, int n_outputs,
                               const Block<Number>& values) const {
    if constexpr (C::y_type >= 0) {
      const Block<Number> y = in_units(place, n_outputs, values);
      const Real unit = C::directed ? math::reciprocal(direction_scale) : 1;
      place.write<TypeOf<C::y_type>>(
          at_end(arguments.y), n_outputs,
          each([&](Number x) { return math::highest_order(x) * unit; }, y));
    }
  }

  TINYENC_FN Block<Number> read_upstream(const Place& place, int n_outputs) const {
    const auto dy = place.read<TypeOf<C::dy_type>, Real>(at_end(arguments.dy[0]), n_outputs);
    Block<Real> moved = {};
    if constexpr (C::dy_direction_type >= 0) {
      moved = place.read<TypeOf<C::dy_direction_type>, Real>(at_end(arguments.dy[1]), n_outputs);
    }
    const Real scale = arguments.loss_scale;
    const auto scaled = [&](Real a, Real b) {
      return Along::make(a * scale, b * direction_scale * scale);
    };
    return before_units(place, n_outputs, each(scaled, dy, moved));
  }

  /// The gradient before the last activation, whose input is z. It also writes the output if that
  /// is wanted.
  template <class Function>
  TINYENC_FN Block<Number> output_gradient(const Place& place, int n_outputs,
                                           const Block<Number>& z, const Block<Number>& dy) const {
    const auto activated = each([](Number x) { return Function::at(x); }, z);
    write_output(place, n_outputs, each([](auto x) { return x.value; }, activated));
    if constexpr (Function::kind == Activation::None) return dy;
    return each([](Number d, auto x) { return d * x.slope; }, dy, activated);
  }

  /// The gradient before an activation. `kept` has its slopes if it is curved, else its outputs.
  template <class Function>
  static TINYENC_FN Block<Number> pull_back(const Block<Number>& gradient,
                                            const Block<Number>& kept) {
    return each([](Number d, Number at) { return Function::pull_back(d, at); }, gradient, kept);
  }

  /// A kernel `adds` to the features' gradient if an earlier kernel has written it. The read-only
  /// cache does no harm there, since one thread reads each value once and only then writes it.
  template <bool adds>
  TINYENC_FN void write_dfeatures(const Place& place, int width, const Block<Number>& d) const {
    TINYENC_UNROLL
    for (int order = 0; order < n_orders; ++order) {
      const Real unit = gradient_unit(order);
      const Array to{arguments.dfeatures[order], true};
      Block<Real> block = each([&](Real x) { return x * unit; }, part_of(d, order));
      if constexpr (adds) {
        block =
            each([](Real a, Real b) { return a + b; }, block, place.read<Real, Real>(to, width));
      }
      place.write<Real>(to, width, block);
    }
  }

  /// Adds a block of sums over points to a row-major matrix.
  TINYENC_FN void add_gradient(Real* matrix, int n_rows, int n_columns, int first_row,
                               Columns columns, const Block<Real>& sums,
                               SumsOrder order = {}) const {
    const Real unit = gradient_unit();
    const bool moves_pairs = n_columns % 2 == 0 && reinterpret_cast<u64>(matrix) % 8 == 0;
    const bool moves_fours =
        order.column_step == 2 && n_columns % 4 == 0 && reinterpret_cast<u64>(matrix) % 16 == 0;
    TINYENC_UNROLL
    for (int i = 0; i < 4; ++i) {
      const int row = first_row + order.row + i / 2 * order.row_step;
      const int column = columns.first + order.column + i % 2 * order.column_step;
      if (row >= n_rows || column >= columns.end || (moves_fours && i % 2 == 1)) continue;
      const Real* own = &sums.at[i / 2][i % 2 * 2];
      const Real pair[] = {own[0] * unit, own[1] * unit};
      Real* to = matrix + i64(row) * n_columns + column;
      if (moves_fours) {
        const Real four[] = {pair[0], pair[1], own[2] * unit, own[3] * unit};
        add_atomically<4, true>(to, four);
      } else if (moves_pairs) {
        add_atomically<2, true>(to, pair);
      } else {
        atomicAdd(to, pair[0]);
        if (column + 1 < columns.end) atomicAdd(to + 1, pair[1]);
      }
    }
  }
};

}  // namespace tinyenc::cuda
