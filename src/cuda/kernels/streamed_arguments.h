// What the host passes to the kernels of a streamed network. Both compilers read this file.
#pragma once

#include "cuda/kernels/arguments.h"

namespace tinyenc::cuda {

/// The rows that four warps take together. A point has one, and its tangent another.
inline constexpr int team_rows = 64;
/// A step is this much of a point's row, of which each of four lanes has 16 bytes.
inline constexpr int step_bytes = 64;

/// How a product's weights are cut into chunks: `n_steps` steps of the terms, for `n_columns`.
struct ChunkShape {
  int n_columns, n_steps;
};

/// A product's weights, which become chunks for all the groups of columns, then for the next steps.
struct PackedWeights {
  int first_chunk, n_chunks, n_groups;
  ChunkShape shape;
  int lane_columns;  ///< how many adjacent columns of the product a lane will hold
  int n_columns, n_first_terms, n_later_terms;  ///< the later terms start a step of their own
  int matrix_offset, column_stride, term_stride;
  int bias_offset;  ///< or -1
};

struct PackArguments {
  static constexpr int capacity = 32;

  const void* params;
  void* chunks;
  PackedWeights products[capacity];
};

struct StreamedLayer {
  int n_from_previous, n_from_encoding, n_outputs;
  /// Where `kept` has the outputs, and their slopes or their signs. `input_gradient` has the
  /// gradient before the activation in the outputs' columns.
  int output_column, slopes_column;
};

struct StreamedArguments : NetworkArguments {
  static constexpr int max_layers = 65;

  Matrix x = {};  ///< of a fused encoding
  const void* chunks = nullptr;
  int n_chunks = 0, n_layers = 0;
  int zero = 0;  ///< which the compiler cannot know
  StreamedLayer layers[max_layers] = {};
};

/// Adds left' right, where both have a row for each point, to a part of a layer's matrix.
struct GradientProduct {
  const void *left, *right;
  int left_stride, right_stride, n_rows, n_columns;
  long long matrix_offset, bias_offset;  ///< the second is -1 unless it adds to a bias as well
  int matrix_stride;
  int first_tile;
  int part;  ///< which of a share's parts it adds to
};

struct GradientArguments : NetworkArguments {
  static constexpr int capacity = 24, tile_rows = 128, tile_bytes = 512, step_bytes = 128;

  int share_points = 0, parts_per_share = 1, n_products = 0;
  GradientProduct products[capacity] = {};
};

}  // namespace tinyenc::cuda
