// What the host passes to the kernels of training, besides the structs of math/optimizer.h.
#pragma once

#include "cuda/kernels/arguments.h"
#include "tinyenc/math/optimizer.h"

namespace tinyenc::cuda {

/// A thread of the loss reads this many outputs before it writes any, to keep memory busy.
inline constexpr int loss_terms_per_thread = 4;
/// A kernel's constant `wrappers` holds the kind of each wrapper in this many bits.
inline constexpr int bits_per_wrapper = 4;

struct LossArguments {
  Matrix prediction, target, pdf, gradient;
  long long size;  ///< points times outputs
  float weight;
  float* partial_sums;
  bool adds_to_sums;
};

/// Each block writes the sum of `factor` times its share of the values.
struct SumArguments {
  const float* values;
  long long size;
  float factor;
  float* sums;
};

struct NovogradArguments {
  math::Segment segment;
  float* partial_sums;
  int n_partial_sums;
};

/// The parameters from `begin` up to `end` of a segment.
struct UpdateArguments {
  math::Segment segment;
  long long begin, end;
};

/// What one point adds to one row's gradient: `weight` times that point's dy.
struct alignas(8) Term {
  unsigned point_and_row;  ///< the low `row_bits` are the row within its bin
  float weight;
};

/// A level whose terms go into bins of 2^row_bits adjacent rows. Other levels have no bins.
struct BinnedLevel {
  unsigned first_bin, n_bins, row_bits;
  int column;            ///< of dy
  long long begin, end;  ///< among the segment's parameters
};

/// One kernel that scatters some levels, and updates those that the kernel before it scattered:
/// first a range without bins, and then the levels in `emptied`.
struct TableStepArguments : UpdateArguments {
  static constexpr int block_size = 256;
  static constexpr int max_pieces_per_bin = 32 * block_size;

  long long scattering_share;  ///< of the blocks, times 2^32 and rounded up
  unsigned n_tiles;            ///< of the points
  unsigned n_sweeping_blocks;  ///< for the range without bins
  unsigned* counts;            ///< of each bin's terms, with those that did not fit
  unsigned count_stride;       ///< from one bin's count to the next
  Term* terms;
  BinnedLevel filled[max_levels_per_launch], emptied[max_levels_per_launch];
};

/// A copy between a part of one of Adam's interleaved arrays, from `first` on, and a plain array.
struct MomentsArguments {
  float *interleaved, *plain;
  long long first, count;
  bool is_to_plain;
};

struct RoundingArguments {
  const float* values;
  unsigned short* rounded;
  long long size;
};

}  // namespace tinyenc::cuda
