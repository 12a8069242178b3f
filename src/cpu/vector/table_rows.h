// The stages of a table's loops that touch memory. They have a feature in each lane.
#pragma once

#include "cpu/vector/packed_rows.h"
#include "cpu/vector/row_access.h"
#include "cpu/vector/table_maths.h"

namespace tinyenc::cpu::TINYENC_CPU_PATH {

/// The most features that are moved as one vector. A wider row is taken in pieces of this many.
inline constexpr int widest_piece = 8;

/// The same few features of every row of a level.
struct Piece {
  std::uint64_t offset;  ///< of its first value, in the parameters
  int column;            ///< of its first output
};

/// For pieces of F features, of which a row has several if it `is_wide`.
template <int F, bool is_wide>
struct Rows : RowAccess<F> {
  using Row = typename RowAccess<F>::Row;
  using RowAccess<F>::read;
  using RowAccess<F>::write;

  static TINYENC_FN int row_width(const TableJob& job) { return is_wide ? job.n_features : F; }

  template <class Visit>
  static TINYENC_FN void for_each_piece(const TableJob& job, int level, Visit visit) {
    for (int first = 0; first < row_width(job); first += F) {
      visit(Piece{job.levels[level].offset + first, level * row_width(job) + first});
    }
  }

  static void load_block(const ConstView view, Block block, Piece piece, Row* rows) {
    with_type(view.dtype, [&]<class Stored>(Stored) {
      for (int i = block.count; i < block_size; ++i) rows[i] = Row{};
      const Stored* from = element<Stored>(view, block.first, piece.column);
      for (int i = 0; i < block.count; ++i) {
        rows[i] = read(from + i * view.point_stride, view.feature_stride);
      }
    });
  }

  static void store_block(const View view, const Row* rows) {
    const bool is_dense = view.point_stride == F && view.feature_stride == 1;
    if (is_dense && size_of(view.dtype) == sizeof(Scalar) && view.n_points == block_size) {
      const auto* values = reinterpret_cast<const Scalar*>(rows);
      for (int i = 0; i < block_size * F; i += n_lanes) {
        store(static_cast<Scalar*>(view.data) + i, load<Real>(values + i));
      }
      return;
    }
    with_type(view.dtype, [&]<class Stored>(Stored) {
      for (int i = 0; i < view.n_points; ++i) {
        write(element<Stored>(view, i, 0), view.feature_stride, rows[i]);
      }
    });
  }

  /// Adds the weighted rows of each point to its sum. May run on to a whole vector of points.
  static void add_weighted_rows(const TableJob& job, const void* params, Piece piece,
                                const BlockCorners& corners, const Column* weights, int n_points,
                                Row* sums) {
    if constexpr (PackedRows<F>::exists) {
      if (job.operands.params_dtype == DType::Float32) {
        const float* table = static_cast<const float*>(params) + piece.offset;
        for (int i = 0; i < n_points; i += n_lanes / F) {
          Real sum = load<Real>(sums + i);
          for (int corner = 0; corner < job.n_corners; ++corner) {
            sum = sum + PackedRows<F>::rows(table, corners.rows[corner].at + i) *
                            PackedRows<F>::spread(weights[corner].at + i);
          }
          store(sums + i, sum);
        }
        return;
      }
    }
    constexpr int n_together = n_lanes < 4 ? n_lanes : 4;
    with_type(job.operands.params_dtype, [&]<class Stored>(Stored) {
      const Stored* table = static_cast<const Stored*>(params) + piece.offset;
      const u64 width = row_width(job);
      for (int first = 0; first < n_points; first += n_together) {
        Row sum[n_together];
        for (int i = 0; i < n_together; ++i) sum[i] = sums[first + i];
        for (int corner = 0; corner < job.n_corners; ++corner) {
          for (int i = 0; i < n_together; ++i) {
            const u64 row = corners.rows[corner].at[first + i];
            sum[i] += read(table + row * width) * weights[corner].at[first + i];
          }
        }
        for (int i = 0; i < n_together; ++i) sums[first + i] = sum[i];
      }
    });
  }

  /// Replaces each weight by the dot product of its row with the point's dy. The later pieces of a
  /// row add to it.
  static void dot_with_rows(const TableJob& job, Piece piece, BlockCorners& corners, int n_points,
                            const Row* dy) {
    if constexpr (PackedRows<F>::exists) {
      if (job.operands.params_dtype == DType::Float32) {
        const auto* table = static_cast<const float*>(job.operands.params) + piece.offset;
        for (int i = 0; i < n_points; i += n_lanes / F) {
          for (int corner = 0; corner < job.n_corners; ++corner) {
            const Real rows = PackedRows<F>::rows(table, corners.rows[corner].at + i);
            PackedRows<F>::store_row_sums(corners.weights[corner].at + i,
                                          rows * load<Real>(dy + i));
          }
        }
        return;
      }
    }
    with_type(job.operands.params_dtype, [&]<class Stored>(Stored) {
      const auto* table = static_cast<const Stored*>(job.operands.params) + piece.offset;
      const u64 width = row_width(job);
      const bool adds = is_wide && piece.column % width != 0;
      for (int i = 0; i < n_points; ++i) {
        const Row upstream = dy[i];
        for (int corner = 0; corner < job.n_corners; ++corner) {
          const Row products = read(table + corners.rows[corner].at[i] * width) * upstream;
          Scalar sum = products[0];
          for (int f = 1; f < F; ++f) sum += products[f];
          corners.weights[corner].at[i] = adds ? corners.weights[corner].at[i] + sum : sum;
        }
      }
    });
  }

  /// Adds one corner's share of dy to the gradient, for the points whose bit is set, in order.
  static TINYENC_FN void add_to_gradient(Scalar* gradient, u64 width, const BlockCorners& corners,
                                         int corner, u64 points, const Row* dy,
                                         bool prefetch_next_corner) {
    const Scalar* weights = corners.weights[corner].at;
    Row terms[block_size];
    if constexpr (PackedRows<F>::exists) {
      for (int i = 0; i < block_size; i += n_lanes / F)
        store(terms + i, load<Real>(dy + i) * PackedRows<F>::spread(weights + i));
    }
    const auto add_point = [&](int i) TINYENC_LAMBDA {
      Scalar* row = gradient + corners.rows[corner].at[i] * width;
      write(row, 1, read(row) + (PackedRows<F>::exists ? terms[i] : dy[i] * weights[i]));
    };
    if (points == ~u64{0} && prefetch_next_corner) {
#pragma GCC unroll 8
      for (int i = 0; i < block_size; ++i) {
        prefetch(gradient + corners.rows[corner + 1].at[i] * width);
        add_point(i);
      }
    } else if (points == ~u64{0}) {
#pragma GCC unroll 8
      for (int i = 0; i < block_size; ++i) add_point(i);
    } else {
      for (; points != 0; points &= points - 1) add_point(__builtin_ctzll(points));
    }
  }
};

}  // namespace tinyenc::cpu::TINYENC_CPU_PATH
