// How a fused kernel holds the values of a network of type T, in registers and in shared memory.
#pragma once

#include "cuda/kernels/float_tiles.cuh"
#include "cuda/kernels/warpgroup.cuh"

namespace tinyenc::cuda {

/// Rounds `count` adjacent values and stores them in one access.
template <int count, class T>
TINYENC_FN void store_rounded(T* to, const float* values) {
  if constexpr (count == 1) {
    *to = T(values[0]);
  } else {
    Pack<u32, count / 2> pairs;
    TINYENC_UNROLL
    for (int i = 0; i < count / 2; ++i)
      pairs.at[i] = round_pair<T>(values[2 * i], values[2 * i + 1]);
    pairs.store(reinterpret_cast<u32*>(to));
  }
}

template <int count>
TINYENC_FN void store_rounded(float* to, const float* values) {
  Pack<float, smaller(count, 4)> pack;
  TINYENC_UNROLL
  for (int i = 0; i < smaller(count, 4); ++i) pack.at[i] = values[i];
  pack.store(to);
  if constexpr (count > 4) store_rounded<count - 4>(to + 4, values + 4);
}

template <class T>
struct FusedTypes {
  static constexpr bool uses_warpgroups = has_warpgroups;
  static constexpr bool shuffles_tiles = __CUDA_ARCH__ >= 900;
  /// A lane's part of a block.
  using Piece = Fragment;
  template <int width>
  using PointTile = SharedTile<T, InSquares<width, 8>>;
  template <int width>
  using WeightTile = SharedTile<T, InSquares<width, 0>>;

  static TINYENC_FN Piece piece_of(const Block<float>& block) { return rounded<T>(block); }
  static TINYENC_FN Block<float> block_of(const Piece& piece) { return widened<T>(piece); }
  static TINYENC_FN Factor ones() { return all_ones<T>(); }

  /// These two move a block of one of our own arrays, whose rows are padded to whole blocks.
  static TINYENC_FN Piece read(const Place& place, const Matrix& matrix, bool repeats_last) {
    return place.read_fragment(matrix, repeats_last);
  }
  static TINYENC_FN void write(const Place& place, const Matrix& matrix, const Piece& piece) {
    place.write_fragment(matrix, piece);
  }

  /// These two move a block of a tile from which a matrix's gradient is summed.
  static TINYENC_FN void store(auto tile, int row, int column, const Piece& piece) {
    if constexpr (shuffles_tiles) tile.store_left(row, column, piece);
    if constexpr (!shuffles_tiles) tile.store(row, column, piece);
  }
  static TINYENC_FN Piece load(auto tile, int row, int column) {
    return shuffles_tiles ? tile.left(row, column) : tile.load(row, column);
  }
  /// An encoding writes its tile in order.
  static TINYENC_FN SumsOrder order_of_sums(bool reads_encoded_tile) {
    if (!shuffles_tiles) return {};
    const int row = lane_index() / 8 * 4 + lane_index() / 4 % 2;
    return reads_encoded_tile ? SumsOrder{row, 2} : SumsOrder{row, 2, own_feature(), 2};
  }

  template <int width>
  static TINYENC_FN void store_weights(WeightTile<width> tile, int row, int column,
                                       const float (&four)[4]) {
    store_rounded<2>(tile.at(shuffled(row), shuffled(column)), four);
    store_rounded<2>(tile.at(shuffled(row), shuffled(column + 2)), four + 2);
  }
};

template <>
struct FusedTypes<float> {
  static constexpr bool uses_warpgroups = false;
  using Piece = Block<float>;
  template <int width>
  using PointTile = FloatTile<width>;
  template <int width>
  using WeightTile = FloatTile<width>;

  static TINYENC_FN Piece piece_of(const Block<float>& block) { return block; }
  static TINYENC_FN Block<float> block_of(const Piece& piece) { return piece; }
  static TINYENC_FN Piece ones() { return {{{1, 1, 1, 1}, {1, 1, 1, 1}}}; }

  static TINYENC_FN Piece read(const Place& place, const Matrix& matrix, bool /*repeats_last*/) {
    return place.read<float, float>({matrix, true}, place.first_feature + block_side);
  }
  static TINYENC_FN void write(const Place& place, const Matrix& matrix, const Piece& piece) {
    place.write<float>({matrix, true}, place.first_feature + block_side, piece);
  }

  static TINYENC_FN void store(auto tile, int row, int column, const Piece& piece) {
    tile.store(row, column, piece);
  }
  static TINYENC_FN Piece load(auto tile, int row, int column) { return tile.load(row, column); }
  static TINYENC_FN SumsOrder order_of_sums(bool /*reads_encoded_tile*/) {
    return {lane_index() / 4 * 2, 1, own_feature(), 2};
  }

  template <int width>
  static TINYENC_FN void store_weights(WeightTile<width> tile, int row, int column,
                                       const float (&four)[4]) {
    store_rounded<4>(tile.at(row, column), four);
  }
};

}  // namespace tinyenc::cuda
