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
struct FixedPoint {
  long long* scratch;
  unsigned long long first_param;
  int headroom;  ///< the bits that it takes to count the terms of a sum
};

struct TableArguments {
  Matrix x, direction, y, dx;  ///< y is the output or its gradient
  void* table;                 ///< the parameters or their gradient
  const void* table_direction;
  FixedPoint fixed_point;
  long long n_points;
  int first_level, n_levels;  ///< of this launch
  int total_levels;
  int group_size;
  int crowded_rows;  ///< those of the leading levels that are summed in shared memory
  int y_vector_width;
};

template <class Math>
struct LevelArguments {
  unsigned offset, rows;
  typename Math::Level constants;
};

struct FixedArguments {
  Matrix x, direction, y, dx;
  long long n_points;
};

struct ReduceArguments {
  const void *values, *tangents;
  Matrix factor, y;
  long long n_points, n_features;
  int n_parts, skipped;
  bool is_product;
};

}  // namespace tinyenc::cuda
