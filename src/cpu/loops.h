// A path is the code of vector/, compiled for one instruction set. This is what each provides:
// loops that one thread runs over its part of a job. They take plain data, because an inline
// function that two paths both used could be linked in a form that one of them cannot run.
#pragma once

#include "core/math_id.h"
#include "core/operands.h"
#include "tinyenc/math/optimizer.h"
#include "tinyenc/math/patches.h"
#include "tinyenc/model.h"

namespace tinyenc::cpu {

/// Points go through the loops in blocks of this many.
inline constexpr int block_size = 64;

inline constexpr std::int64_t cache_line = 64;

/// Asks for the line at `address` to be brought into the second-level cache.
TINYENC_FN void prefetch(const void* address) {
  __builtin_prefetch(address, 0, 2);
  asm volatile("");  // GCC deletes a function that only prefetches.
}

struct Range {
  std::int64_t begin, end;
};

struct TableJob {
  MathId math;
  const void* settings;
  const void* level_constants;
  const Level* levels;
  int n_levels;
  int n_inputs;
  int n_corners;
  int n_features;
  math::Lod lod;
  const std::uint32_t* input_map;  ///< its words, or null
  Operands operands;
  bool has_many_groups = false;  ///< whether `gather` passes over the points more than once
};

struct FixedJob {
  MathId math;
  const void* settings;
  const float* coefficients;
  int n_groups;
  const std::uint32_t* input_map;
  Operands operands;
};

struct TableLoops {
  /// Computes the output of some points at some levels.
  void (*gather)(const TableJob&, Range levels, Range points, const View& y);
  /// Completes the output of points that have been through every level.
  void (*finish_gather)(const TableJob&, Range points, const View& y);
  /// Adds only to the given rows, so that threads can share a level with no atomics.
  void (*scatter)(const TableJob&, int level, Range rows, const ConstView& dy, void* gradient);
  void (*input_gradient)(const TableJob&, Range levels, Range points, const ConstView& dy,
                         const View& dx);
};

struct FixedLoops {
  void (*evaluate)(const FixedJob&, Range points, const View& y);
  void (*input_gradient)(const FixedJob&, Range points, const ConstView& dy, const View& dx);
  void (*reduce)(const Parts&, Range points, const View& y);
};

/// The operations that a network is composed of, each on a block that is in the cache. Except in
/// `copy`, arrays have the type computed in, and contiguous rows with room up to the next multiple
/// of 16 values.
struct NetworkLoops {
  /// Converts between any types and strides, and either overwrites or adds.
  void (*copy)(const ConstView& from, const View& to, bool adds);
  /// c = a b, or c += a b. Only `a` may have any strides.
  void (*multiply)(const ConstView& a, const ConstView& b, const View& c, bool adds);
  /// Replaces `z` by the layer's activation. A curved activation, which is any but None, ReLU and
  /// LeakyReLU, also writes its slopes, unless `slopes` is left out.
  void (*activate)(const Layer&, const WithTangent<View>& z, const WithTangent<View>& slopes);
  /// Turns the gradient after an activation into that before it. `kept` has its slopes if it is
  /// curved, and else its outputs.
  void (*pull_back)(const Layer&, const WithTangent<View>& kept, const WithTangent<View>& gradient);
  /// Multiplies each row by the one row of `scales`, and adds that of `offsets` if there is one.
  void (*rescale)(const View& from, const View& scales, const View& offsets, const View& to);
};

/// `rows` count from the first row of `patches`.
using PatchLoop = void(const math::Filter&, const math::Patches& patches, Range rows);

/// `range` counts from the start of the segment, and holds parameters of one kind.
using OptimizerLoop = void(const math::Segment&, const math::RuleSettings&, Range range);

#define TINYENC_DECLARE_PATH(path)         \
  namespace path {                         \
  extern const TableLoops table_loops;     \
  extern const FixedLoops fixed_loops;     \
  extern const NetworkLoops network_loops; \
  PatchLoop fill_patches;                  \
  OptimizerLoop update_params;             \
  }
TINYENC_DECLARE_PATH(avx512)
TINYENC_DECLARE_PATH(avx2)
TINYENC_DECLARE_PATH(baseline)
TINYENC_DECLARE_PATH(float64)
#undef TINYENC_DECLARE_PATH

}  // namespace tinyenc::cpu
