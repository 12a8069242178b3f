// The patch matrix of a continuous convolution: for each point and each cell of the filter, the
// weighted sum of the features that its edges bring there.
//
// An edge joins a centre, which owns the extent and the normaliser, to a neighbour, which owns the
// point importance. A convolution has a row for each centre and reads the neighbours' features.
// Its transpose has a row for each neighbour and reads the centres'. Nothing else differs.
#pragma once

#include "tinyenc/math/filter.h"

namespace tinyenc::math {

/// Some consecutive rows of the matrix. Every real array has the same type, and null is absent.
struct Patches {
  struct Array {
    const void* data;
    i64 row_stride, column_stride;

    template <class Scalar>
    TINYENC_FN const Scalar& at(i64 row, i64 column = 0) const {
      return static_cast<const Scalar*>(data)[row * row_stride + column * column_stride];
    }
    template <class Scalar>
    TINYENC_FN Scalar at_or(Scalar absent, i64 row) const {
      return data ? at<Scalar>(row) : absent;
    }
  };

  template <class Scalar>
  struct Edge {
    i64 source;  ///< the row of `features`
    Scalar displacement[3], extent[3], importance, normalizer;
  };

  Array centers, extents, neighbors, point_importance, edge_importance, offset, features;
  /// The normaliser is the first that there is of `importance_sums`, the count of edges that
  /// `center_splits` gives, and the sum of the row's `edge_importance`.
  Array importance_sums;
  const i64* center_splits;
  const i64* row_splits;
  const void* sources;
  void* values;  ///< [n_rows, cells, n_channels]
  i64 first_row, n_rows, n_sources, n_edges;
  int n_channels;
  bool has_wide_sources, transposed, normalize;

  // Callers refuse bad splits and sources, but cannot see them while a CUDA graph replays. So
  // splits are clamped here, and a source out of range gives NaN.

  TINYENC_FN i64 first_edge(i64 row) const {
    const i64 split = row_splits[row];
    return split < 0 || n_sources == 0 ? 0 : split > n_edges ? n_edges : split;
  }

  TINYENC_FN bool needs_row_sum() const {
    return normalize && !importance_sums.data && !center_splits;
  }

  TINYENC_FN i64 listed_source(i64 index) const {
    return has_wide_sources ? static_cast<const i64*>(sources)[index]
                            : static_cast<const int*>(sources)[index];
  }

  template <class Scalar>
  TINYENC_FN Edge<Scalar> edge(i64 row, i64 index, Scalar row_sum) const {
    const i64 listed = listed_source(index);
    const bool is_valid = u64(listed) < u64(n_sources);
    Edge<Scalar> edge;
    edge.source = is_valid ? listed : 0;
    const i64 center = transposed ? edge.source : row, neighbor = transposed ? row : edge.source;
    TINYENC_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      edge.displacement[axis] =
          neighbors.at<Scalar>(neighbor, axis) - centers.at<Scalar>(center, axis);
      edge.extent[axis] = extents.at<Scalar>(center, axis);
    }
    edge.importance = is_valid ? edge_importance.at_or(Scalar(1), index) *
                                     point_importance.at_or(Scalar(1), neighbor)
                               : Scalar(bit_cast<float>(0x7fc00000u));
    const Scalar sum = !normalize             ? Scalar(1)
                       : importance_sums.data ? importance_sums.at<Scalar>(center)
                       : center_splits ? Scalar(center_splits[center + 1] - center_splits[center])
                                       : row_sum;
    edge.normalizer = sum == 0 ? Scalar(1) : sum;
    return edge;
  }
};

}  // namespace tinyenc::math
