// A tiled matrix product. 16-bit types use the tensor cores, and so does float32 where they are
// fast enough. The others hold their sums in the same way, and add by hand.
#pragma once

#include "cuda/kernels/network.cuh"
#include "cuda/kernels/product_slabs.cuh"
#include "cuda/kernels/split_floats.cuh"

namespace tinyenc::cuda {

/// A block's tile of a b', where both factors are summed along their rows; or, `over_points`, of
/// a' b, where both are summed down their columns.
template <class C, bool over_points>
struct Product : NetworkEnds<C>, ProductSlabs<C, over_points> {
  using Ends = NetworkEnds<C>;
  using Slabs = ProductSlabs<C, over_points>;
  using Ends::n_orders;
  using Slabs::a_slab, Slabs::b_slab, Slabs::b_orders, Slabs::depth, Slabs::per_copy;
  using Slabs::first_column, Slabs::first_row, Slabs::product;
  using Slabs::tile_columns, Slabs::tile_rows, Slabs::uses_warpgroups;
  using typename Ends::Number;
  using typename Ends::Real;
  using typename Ends::T;
  using typename Slabs::LeftSlab, typename Slabs::RightSlab;

  const int own_row = threadIdx.x / warp_size / C::column_warps * C::row_blocks * block_side;
  const int own_column = threadIdx.x / warp_size % C::column_warps * C::column_blocks * block_side;
  Block<Real> sums[n_orders][C::row_blocks][C::column_blocks] = {};
  /// The warps that have a matrix's first columns also sum `a` alone, which is the bias's gradient.
  const bool sums_bias = over_points && C::has_biases && first_column + own_column == 0;
  Block<Real> bias_sums[C::row_blocks] = {};

  /// Sums the terms from `begin` to `end`.
  TINYENC_FN Product(const ProductArguments& arguments, i64 begin, i64 end)
      : Ends{arguments}, Slabs{arguments, begin, end} {
    this->for_each_step([&](int stage, auto request_next) {
      // Hopper's products run while the next copies are issued.
      if (!uses_warpgroups) request_next();
      // A sum over points needs only its highest order.
      if (sums_bias) add_to_bias_sums(a_slab(stage, C::directed));
      if (!over_points || !C::directed) add(sums[0], a_slab(stage, 0), b_slab(stage, 0));
      if (C::directed) add(sums[n_orders - 1], a_slab(stage, 1), b_slab(stage, 0));
      if (C::b_moves) add(sums[n_orders - 1], a_slab(stage, 0), b_slab(stage, 1));
      if constexpr (uses_warpgroups) {
        request_next();
        wait_for_products<0>();
        TINYENC_UNROLL
        for (int i = over_points * C::directed * C::row_blocks; i < n_orders * C::row_blocks; ++i)
          pin(sums[i / C::row_blocks][i % C::row_blocks]);
      }
    });
  }

  /// Asks L2 for this block's tile of an array that the ending will read.
  static TINYENC_FN void prefetch_tile(const ProductArguments& arguments, const Matrix& matrix) {
    const u32 n_tiles = (arguments.n_columns + tile_columns - 1) / tile_columns;
    constexpr int per_piece = prefetch_bytes / sizeof(T),
                  n_pieces = (tile_columns + per_piece - 1) / per_piece;
    for (int i = threadIdx.x; i < tile_rows * n_pieces; i += C::block_size) {
      const i64 row = i64(blockIdx.x / n_tiles) * tile_rows + i / n_pieces;
      const int column = blockIdx.x % n_tiles * tile_columns + i % n_pieces * per_piece;
      if (row < arguments.n_rows && column < arguments.n_columns)
        prefetch(element<T>(matrix, row, column));
    }
  }

  /// Calls visit(place, sums, read(place)) for each of this warp's blocks that has columns in the
  /// result. A row of blocks is read at once, so that its loads wait together.
  template <class Read, class Visit>
  TINYENC_FN void for_each_block(Read read, Visit visit) const {
    TINYENC_UNROLL
    for (int m = 0; m < C::row_blocks; ++m) {
      const Place first{first_row + own_row + m * block_side, product.n_rows,
                        first_column + own_column};
      decltype(read(first)) operands[C::column_blocks];
      TINYENC_UNROLL
      for (int n = 0; n < C::column_blocks; ++n) operands[n] = read(first.shifted(n * block_side));
      TINYENC_UNROLL
      for (int n = 0; n < C::column_blocks; ++n) {
        const Place place = first.shifted(n * block_side);
        if (place.first_feature >= product.n_columns) continue;
        visit(place, Ends::joined(sums[0][m][n], sums[n_orders - 1][m][n]), operands[n]);
      }
    }
  }

  template <class Visit>
  TINYENC_FN void for_each_block(Visit visit) const {
    for_each_block([](const Place&) { return 0; },
                   [&](const Place& place, const auto& block, int) { visit(place, block); });
  }

  /// Our own arrays are padded to whole blocks. Past their ends this reads the last block again.
  TINYENC_FN Block<Number> read(const Matrix* matrices, Place place, bool with_tangent) const {
    place.first_feature = min(place.first_feature, padded(product.n_columns) - block_side);
    const auto part = [&](int order) {
      if constexpr (sizeof(T) == 2) {
        return widened<T>(place.read_fragment(matrices[order], true));
      } else {
        return place.read<T, Real>({matrices[order], true}, padded(product.n_columns));
      }
    };
    return Ends::joined(part(0), C::directed && with_tangent ? part(1) : Block<Real>{});
  }

  TINYENC_FN void write(const Matrix* matrices, const Place& place,
                        const Block<Number>& block) const {
    TINYENC_UNROLL
    for (int order = 0; order < n_orders; ++order) {
      place.write<T>({matrices[order], true}, padded(product.n_columns), part_of(block, order));
    }
  }

  TINYENC_FN Block<Number> with_bias(const Place& place, const Block<Number>& z) const {
    if (!C::has_biases) return z;
    using Stored = TypeOf<C::params_type>;
    Block<Real> parts[2] = {};
    TINYENC_UNROLL
    for (int i = 0; i < 2 * b_orders; ++i) {
      read_four<Stored>({product.bias[i / 2], false}, 0, place.feature(), product.n_columns,
                        parts[i / 2].at[i % 2]);
    }
    const auto scaled = each([&](Real x) { return x * this->direction_scale; }, parts[1]);
    return each([](Number a, Number b) { return a + b; }, z, Ends::joined(parts[0], scaled));
  }

  TINYENC_FN void add_bias_gradient(Real* bias) const {
    TINYENC_UNROLL
    for (int m = 0; m < C::row_blocks; ++m) {
      Block<Real> block = bias_sums[m];
      TINYENC_UNROLL
      for (int i = 0; sizeof(T) > 2 && i < 4; ++i) {
        block.at[i / 2][0] += __shfl_xor_sync(whole_warp, block.at[i / 2][0], 1 + i % 2);
      }
      this->add_gradient(bias, product.n_rows, 1, first_row + own_row + m * block_side, {0, 1},
                         block);
    }
  }

 private:
  /// Without tensor cores, the four lanes that share a row each sum a quarter of its terms.
  TINYENC_FN void add_to_bias_sums(LeftSlab a) {
    TINYENC_UNROLL
    for (int m = 0; m < C::row_blocks; ++m) {
      if constexpr (sizeof(T) == 2) {
        TINYENC_UNROLL
        for (int k = 0; k < depth; k += block_side) {
          multiply_add<T>(bias_sums[m], left_factor(a, m, k), all_ones<T>());
        }
      } else {
        TINYENC_UNROLL
        for (int i = 0; i < depth / 2; ++i) {
          const int half = i % 2, term = i / 4 * 8 + lane_index() % 4 * 2 + i / 2 % 2;
          bias_sums[m].at[half][0] +=
              *a.at(term, own_row + m * block_side + lane_index() / 4 + half * 8);
        }
      }
    }
  }

  TINYENC_FN Fragment left_factor(LeftSlab a, int m, int k) const {
    const int row = own_row + m * block_side;
    return over_points ? a.left_over_rows(k, row) : a.left(row, k);
  }

  TINYENC_FN void add(Block<Real> (&to)[C::row_blocks][C::column_blocks], LeftSlab a,
                      RightSlab b) const {
    if constexpr (uses_warpgroups) {
      Fragment left[C::row_blocks * depth / block_side];
      TINYENC_UNROLL
      for (int i = 0; i < C::row_blocks * depth / block_side; ++i) {
        left[i] = left_factor(a, i % C::row_blocks, i / C::row_blocks * block_side);
      }
      begin_products();
      TINYENC_UNROLL
      for (int i = 0; i < C::row_blocks * depth / block_side; ++i) {
        const int k = i / C::row_blocks * block_side;
        start_product<T, C::column_blocks, over_points, true>(
            to[i % C::row_blocks], left[i], b, over_points ? k : 0, over_points ? 0 : k);
      }
      end_products();
    } else if constexpr (sizeof(T) == 2) {
      TINYENC_UNROLL
      for (int k = 0; k < depth; k += block_side) {
        Factor right[C::column_blocks];
        TINYENC_UNROLL
        for (int n = 0; n < C::column_blocks; ++n) {
          const int column = own_column + n * block_side;
          right[n] = over_points ? b.right_over_rows(k, column) : b.right(column, k);
        }
        TINYENC_UNROLL
        for (int m = 0; m < C::row_blocks; ++m) {
          const Fragment left = left_factor(a, m, k);
          TINYENC_UNROLL
          for (int n = 0; n < C::column_blocks; ++n) multiply_add<T>(to[m][n], left, right[n]);
        }
      }
    } else if constexpr (C::splits_floats) {
      Split<Factor> right[C::column_blocks][depth / 8];
      TINYENC_UNROLL
      for (int i = 0; i < C::column_blocks * depth / 8; ++i) {
        const int n = i % C::column_blocks, k = i / C::column_blocks;
        right[n][k] = Split(floats_of<false>(b, own_column + n * block_side, 8 * k));
      }
      TINYENC_UNROLL
      for (int m = 0; m < C::row_blocks; ++m) {
        Split<Fragment> left[depth / 8];
        TINYENC_UNROLL
        for (int k = 0; k < depth / 8; ++k)
          left[k] = Split(floats_of<true>(a, own_row + m * block_side, 8 * k));
        TINYENC_UNROLL
        for (int n = 0; n < C::column_blocks; ++n) multiply_add(to[m][n], left, right[n]);
      }
    } else {
      TINYENC_UNROLL_BY(1)
      for (int k = 0; k < depth; k += per_copy) {
        Pack<T, per_copy> left[2 * C::row_blocks];
        TINYENC_UNROLL
        for (int i = 0; i < 2 * C::row_blocks; ++i) {
          const int row = own_row + i / 2 * block_side +
                          (over_points ? lane_index() / 4 + i % 2 * 8 : own_point(i % 2));
          left[i] = terms_of(a, row, k);
        }
        TINYENC_UNROLL
        for (int j = 0; j < 4 * C::column_blocks; ++j) {
          const auto right =
              terms_of(b, own_column + j / 4 * block_side + shuffled(own_feature() + j % 4), k);
          TINYENC_UNROLL
          for (int i = 0; i < 2 * C::row_blocks * per_copy; ++i) {
            const int row = i % (2 * C::row_blocks), term = i / (2 * C::row_blocks);
            Real& sum = to[row / 2][j / 4].at[row % 2][j % 4];
            sum = math::fma(left[row].at[term], right.at[term], sum);
          }
        }
      }
    }
  }

  /// Eight terms of a block of either factor, in float32.
  template <bool is_left, class AnySlab>
  static TINYENC_FN auto floats_of(AnySlab slab, int index, int k) {
    if constexpr (over_points) {
      // With every other term, a warp's reads lie in different banks.
      typename Choose<is_left, Factor, Fragment>::Type floats;
      TINYENC_UNROLL
      for (int i = 0; i < 4; ++i) {
        floats.at[i / 2][i % 2] = __float_as_uint(
            *slab.at(k + lane_index() % 4 * 2 + i % 2, index + lane_index() / 4 + i / 2 * 8));
      }
      return floats;
    } else {
      // A float32 takes the place of a pair of 16-bit values.
      const SharedTile<Half, InRows<Half, 2 * depth>> pairs(reinterpret_cast<Half*>(slab.values));
      if constexpr (is_left) return pairs.left(index, 2 * k);
      if constexpr (!is_left) return pairs.right(index, 2 * k);
    }
  }

  template <class AnySlab>
  static TINYENC_FN Pack<T, per_copy> terms_of(AnySlab slab, int index, int k) {
    if (!over_points) {
      const uint4 word = *reinterpret_cast<uint4*>(slab.at(index, k));
      return math::bit_cast<Pack<T, per_copy>>(word);
    }
    Pack<T, per_copy> terms;
    TINYENC_UNROLL
    for (int i = 0; i < per_copy; ++i) terms.at[i] = *slab.at(k + i, index);
    return terms;
  }
};

}  // namespace tinyenc::cuda
