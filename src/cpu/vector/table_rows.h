// The stages of a table's loops that touch memory. They have a feature in each lane: plain loads
// of whole rows keep as many misses in flight as gather instructions do, on any processor.
#pragma once

#include "cpu/vector/table_maths.h"

namespace tinyenc::cpu::TINYENC_CPU_PATH {

// Apart from `Rows`, within which GCC would take the type for a scalar.
template <int F>
struct RowOf {
  typedef Scalar Type __attribute__((vector_size(F * sizeof(Scalar))));
};

template <int F>
struct Rows {
  using Row = typename RowOf<F>::Type;

  template <class Stored>
  static TINYENC_FN Row read(const Stored* values, std::int64_t stride = 1) {
    if constexpr (sizeof(Stored) == sizeof(Scalar)) {
      if (stride == 1) return load<Row>(values);
    }
    Row row = {};
    for (int f = 0; f < F; ++f) row[f] = widen(values[f * stride]);
    return row;
  }

  template <class Stored>
  static TINYENC_FN void write(Stored* values, std::int64_t stride, Row row) {
    if constexpr (sizeof(Stored) == sizeof(Scalar)) {
      if (stride == 1) return store(values, row);
    }
    for (int f = 0; f < F; ++f) narrow(row[f], values[f * stride]);
  }

  static void load_block(const ConstView view, Block block, int level, Row* rows) {
    with_type(view.dtype, [&]<class Stored>(Stored) {
      const Stored* from = element<Stored>(view, block.first, level * F);
      for (int i = 0; i < block.count; ++i) {
        rows[i] = read(from + i * view.point_stride, view.feature_stride);
      }
    });
  }

  static void store_block(const View view, Block block, int level, const Row* rows) {
    with_type(view.dtype, [&]<class Stored>(Stored) {
      Stored* to = element<Stored>(view, block.first, level * F);
      for (int i = 0; i < block.count; ++i) {
        write(to + i * view.point_stride, view.feature_stride, rows[i]);
      }
    });
  }

  /// Adds the weighted rows of each point to its sum. May run on to a whole vector of points.
  static void blend(const TableJob& job, const void* params, int level, const Stencil& stencil,
                    const Column* weights, int n_points, Row* sums) {
    constexpr int n_together = n_lanes < 4 ? n_lanes : 4;
    with_type(job.operands.params_dtype, [&]<class Stored>(Stored) {
      const Stored* table = static_cast<const Stored*>(params) + job.levels[level].offset;
      for (int first = 0; first < n_points; first += n_together) {
        Row sum[n_together];
        for (int i = 0; i < n_together; ++i) sum[i] = sums[first + i];
        for (int corner = 0; corner < job.n_corners; ++corner) {
          for (int i = 0; i < n_together; ++i) {
            const u64 row = stencil.rows[corner].at[first + i];
            sum[i] += read(table + row * F) * weights[corner].at[first + i];
          }
        }
        for (int i = 0; i < n_together; ++i) sums[first + i] = sum[i];
      }
    });
  }

  /// Replaces each weight by the dot product of its row with the point's dy.
  static void dot(const TableJob& job, int level, Stencil& stencil, int n_points, const Row* dy) {
    with_type(job.operands.params_dtype, [&]<class Stored>(Stored) {
      const auto* table =
          static_cast<const Stored*>(job.operands.params) + job.levels[level].offset;
      for (int i = 0; i < n_points; ++i) {
        const Row upstream = dy[i];
        for (int corner = 0; corner < job.n_corners; ++corner) {
          const Row products = read(table + u64{stencil.rows[corner].at[i]} * F) * upstream;
          Scalar sum = products[0];
          for (int f = 1; f < F; ++f) sum += products[f];
          stencil.weights[corner].at[i] = sum;
        }
      }
    });
  }

  /// Adds one corner's share of dy to the gradient, for the points whose bit is set, in order.
  static TINYENC_FN void add(Scalar* gradient, const Stencil& stencil, int corner, u64 points,
                             const Row* dy) {
    const auto add_point = [&](int i) TINYENC_LAMBDA {
      Scalar* row = gradient + u64{stencil.rows[corner].at[i]} * F;
      store(row, load<Row>(row) + dy[i] * stencil.weights[corner].at[i]);
    };
    if (points == ~u64{0}) {
      for (int i = 0; i < block_size; ++i) add_point(i);
    } else {
      for (; points != 0; points &= points - 1) add_point(__builtin_ctzll(points));
    }
  }
};

}  // namespace tinyenc::cpu::TINYENC_CPU_PATH
