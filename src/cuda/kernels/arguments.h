// What the host passes to each kernel, by value. Both compilers read this file.
#pragma once

namespace tinyenc::cuda {

inline constexpr int max_argument_bytes = 4096;
inline constexpr int max_levels_per_launch = 16;

struct Matrix {
  void* data;
  long long point_stride, feature_stride;
};

/// The scratch of a deterministic scatter: an exponent for each level, then a sum for each value.
struct IntegerSums {
  long long* scratch;
  unsigned long long first_param;
  int headroom;  ///< the bits that it takes to count the terms of a sum
};

/// A point's inputs as its table sees them, and its index in the batch.
struct alignas(16) SortedPoint {
  static constexpr int max_inputs = 3;

  float x[max_inputs];
  unsigned index;
};

/// The start of a sort's scratch. The points follow it.
struct alignas(128) SortedPoints {
  unsigned are_in_use;  ///< 0 if the batch's own order is as good, and nothing was sorted
  unsigned n_placed;
};

/// A sort cuts the unit cube into 2^cell_bits cells.
struct SortArguments {
  static constexpr int block_size = 256, cells_per_block = 4 * block_size;

  Matrix x;
  SortedPoints* sorted;
  unsigned* cells;  ///< first the count of each cell's points, and then the place of its first
  unsigned* ranks;  ///< each point's place in its cell
  unsigned* found;  ///< null, or host memory that gets `if_coherent` or `if_scattered`
  unsigned if_coherent, if_scattered;
  unsigned n_points;
  int cell_bits;
  float far_step;  ///< consecutive points that differ by this much share few rows
};

struct TableArguments {
  Matrix x, direction, y, dx;  ///< y is the output or its gradient
  Matrix y_direction;
  void* table;  ///< the parameters or their gradient
  const void* table_direction;
  const SortedPoints* sorted;
  IntegerSums integer_sums;
  long long n_points;
  int first_level, n_levels;  ///< of this launch
  int total_levels;
  int group_size;
  int crowded_rows;     ///< those of the leading levels that are summed in shared memory
  int n_coarse_levels;  ///< those in which a warp of sorted points has many rows in common
  int n_riders;         ///< the small levels that `gather_by_level` reads along with the last ones
  int y_vector_width;   ///< of y and of its direction
};

template <class Math>
struct LevelArguments {
  unsigned offset, rows;
  typename Math::Level constants;
};

struct JoinedArguments {
  Matrix x, direction, y, dx;  ///< y is the output or its gradient
  const void *table, *table_direction;
  void* gradient;
  long long n_points;
  int first_level, n_levels;  ///< of this launch
};

struct FixedArguments {
  Matrix x, direction, y, dx;
  long long n_points;
};

/// An array of the caller's, which may have any layout.
struct Array : Matrix {
  bool moves_by_four;  ///< whether its rows consist of aligned runs of four values
};

/// Where a kernel adds the gradient of its layers. Each block, or each share of the points, has a
/// part of its own if `part_stride` is not 0.
struct GradientTarget {
  void *matrices, *biases;
  long long part_stride;
};

/// Each pair is an array and its tangent. A layer reads `input`, which is the previous layer's
/// output, and `features`, which are the encoding's. Gradients are those before an activation.
struct NetworkArguments {
  Matrix input[2], kept[2], output_gradient[2], input_gradient[2];
  Matrix features[2], dfeatures[2];
  Array y, dy[2];
  Matrix output_units;  ///< a row of scales and a row of offsets
  GradientTarget gradient;
  const unsigned* largest_tangent;  ///< null if tangents are not scaled
  long long n_points;
  float loss_scale;
};

struct FusedArguments : NetworkArguments {
  void *matrices, *biases;  ///< those of the kernel's first layer
  Matrix x, dx;             ///< of a fused encoding
  /// With a loss of the kernel's own, `dy[0]` is the target and `dy[1]` the density.
  float* loss_sums = nullptr;
  float loss_weight = 0;
};

/// The constants of one layer of a fused kernel.
struct FusedLayer {
  int n_from_previous, n_from_encoding, n_outputs;
  int matrix_offset, bias_offset;  ///< from those of the kernel's first layer
  int weights_tile, input_tile;    ///< bytes into shared memory
  int kept_column, slopes_column;  ///< where forward writes the output to `kept`, or -1
  int row_warps, column_warps;     ///< how backward divides the matrix's gradient
};

/// The product of `input` and `factor`. Here `kept` and `slopes` start at the layer's own columns.
struct ProductArguments : NetworkArguments {
  Matrix factor[2] = {}, slopes[2] = {}, bias[2] = {};
  long long n_rows = 0, n_columns = 0, n_terms = 0;
  int n_from_previous = 0, n_inputs = 0;  ///< of a layer that reads both `input` and `features`
};

struct ConvertArguments {
  Array from;
  Matrix to;
  unsigned* largest_tangent;
  long long n_rows, n_columns;
};

/// Values that the host holds reach a GPU's memory as arguments, since a launch never copies.
struct StoreArguments {
  static constexpr int capacity = 128;

  double values[capacity];
  void* to;
  int count;
};

/// As in a `WeightNormJob`.
struct WeightNormArguments {
  static constexpr int max_layers = 65;
  struct Offsets {
    unsigned n_rows, n_columns, matrix, bias, gain;
  };

  const void* params[2];
  void* weights[2];
  void* gradient;
  Offsets layers[max_layers];
};

struct ReduceArguments {
  const void *values, *tangents;
  Matrix factor, y;
  long long n_points, n_features;
  int n_parts, skipped;
  bool is_product;
};

}  // namespace tinyenc::cuda
