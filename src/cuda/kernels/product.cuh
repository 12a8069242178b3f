// One layer of any size and type at a time, as a tiled matrix product whose ending does the rest.
// 16-bit types use the tensor cores. The others hold their sums in the same way, and add by hand.
#pragma once

#include "cuda/kernels/network.cuh"
#include "cuda/kernels/warpgroup.cuh"

namespace tinyenc::cuda {

/// Copies 16 bytes to shared memory, or zeros in their place, without waiting where the GPU can.
TINYENC_FN void start_copy(void* to, const void* from, bool exists) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(u32(__cvta_generic_to_shared(to))),
      "l"(from), "r"(exists ? 16 : 0)
      : "memory");
#else
  *static_cast<uint4*>(to) = exists ? __ldg(static_cast<const uint4*>(from)) : uint4{};
#endif
}

TINYENC_FN void end_copy_group() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

template <int n_groups_in_flight>
TINYENC_FN void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(n_groups_in_flight) : "memory");
#endif
  publish_tiles();
  __syncthreads();
}

/// A block's tile of a b', where both factors are summed along their rows; or, `over_points`, of
/// a' b, where both are summed down their columns.
template <class C, bool over_points>
struct Product : NetworkEnds<C> {
  using Ends = NetworkEnds<C>;
  using Ends::n_orders;
  using typename Ends::Number;
  using typename Ends::Real;
  using typename Ends::T;
  static constexpr int row_warps = C::block_size / warp_size / C::column_warps;
  static constexpr int tile_rows = row_warps * C::row_blocks * block_side;
  static constexpr int tile_columns = C::column_warps * C::column_blocks * block_side;
  static constexpr int depth = C::depth_bytes / sizeof(T), per_copy = 16 / sizeof(T);
  static constexpr int b_orders = 1 + C::b_moves;

  static constexpr bool uses_warpgroups = has_warpgroups && C::in_panels && row_warps == 4;

  /// One step's parts of the two factors.
  static constexpr int a_rows = over_points ? depth : tile_rows,
                       b_rows = over_points ? depth : tile_columns;
  static constexpr int a_width = over_points ? tile_rows : depth,
                       b_width = over_points ? tile_columns : depth;
  template <int n_rows, int width>
  using Slab =
      SharedTile<T, typename Choose<C::in_panels, InRows<T, width>, InPanels<n_rows>>::Type>;
  using LeftSlab = Slab<a_rows, a_width>;
  using RightSlab = Slab<b_rows, b_width>;
  static constexpr int a_size = C::in_panels ? a_rows * a_width : LeftSlab::offset(a_rows, 0);
  static constexpr int b_size = C::in_panels ? b_rows * b_width : RightSlab::offset(b_rows, 0);

  const ProductArguments& product;
  const u32 n_column_tiles = (product.n_columns + tile_columns - 1) / tile_columns;
  const i64 first_row = i64(blockIdx.x / n_column_tiles) * tile_rows;
  const int first_column = blockIdx.x % n_column_tiles * tile_columns;
  const int own_row = threadIdx.x / warp_size / C::column_warps * C::row_blocks * block_side;
  const int own_column = threadIdx.x / warp_size % C::column_warps * C::column_blocks * block_side;
  Block<Real> sums[n_orders][C::row_blocks][C::column_blocks] = {};
  /// The warps that have a matrix's first columns also sum `a` alone, which is the bias's gradient.
  const bool sums_bias = over_points && C::has_biases && first_column + own_column == 0;
  Block<Real> bias_sums[C::row_blocks] = {};

  /// Sums the terms from `begin` to `end`.
  TINYENC_FN Product(const ProductArguments& arguments, i64 begin, i64 end)
      : Ends{arguments}, product(arguments) {
    const int n_steps = (end - begin + depth - 1) / depth;
    const auto start_step = [&](int step) {
      if (step < n_steps) load(step % C::n_stages, begin + i64(step) * depth, end);
      end_copy_group();
    };
    TINYENC_UNROLL_BY(1)
    for (int step = 0; step < C::n_stages - 1; ++step) start_step(step);
    TINYENC_UNROLL_BY(1)
    for (int step = 0; step < n_steps; ++step) {
      wait_for_copies<C::n_stages - 2>();
      const int stage = step % C::n_stages;
      // Hopper's products run while the next copies are issued.
      if (!uses_warpgroups) start_step(step + C::n_stages - 1);
      // A sum over points needs only its highest order.
      if (sums_bias) add_to_bias_sums(a_slab(stage, C::directed));
      if (!over_points || !C::directed) add(sums[0], a_slab(stage, 0), b_slab(stage, 0));
      if (C::directed) add(sums[n_orders - 1], a_slab(stage, 1), b_slab(stage, 0));
      if (C::b_moves) add(sums[n_orders - 1], a_slab(stage, 0), b_slab(stage, 1));
      if constexpr (uses_warpgroups) {
        start_step(step + C::n_stages - 1);
        wait_for_products<0>();
        TINYENC_UNROLL
        for (int i = over_points * C::directed * C::row_blocks; i < n_orders * C::row_blocks; ++i)
          pin(sums[i / C::row_blocks][i % C::row_blocks]);
      }
    }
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

  static TINYENC_FN T* stage_start(int stage) {
    extern __shared__ __align__(1024) uint4 shared_memory[];
    return reinterpret_cast<T*>(shared_memory) + stage * (n_orders * a_size + b_orders * b_size);
  }
  static TINYENC_FN LeftSlab a_slab(int stage, int order) {
    return LeftSlab(stage_start(stage) + order * a_size);
  }
  static TINYENC_FN RightSlab b_slab(int stage, int order) {
    return RightSlab(stage_start(stage) + n_orders * a_size + order * b_size);
  }

  /// `first` and `count` are along the tile's side; `begin` and `end` along the sum. A thread keeps
  /// to one column, so its copies differ only by constants and by whole rows. A layer's input may
  /// go on into the features.
  template <int n_rows, int width, bool shuffles, bool is_layer_input>
  TINYENC_FN void load_slab(Slab<n_rows, width> slab, const Matrix* matrices, int order, i64 first,
                            i64 count, i64 begin, i64 end) const {
    constexpr int copies_per_row = width / per_copy, row_step = C::block_size / copies_per_row;
    static_assert(row_step > 0 && (!shuffles || row_step % block_side == 0));
    const int row = threadIdx.x / copies_per_row, column = threadIdx.x % copies_per_row * per_copy;
    const i64 from_row = (over_points ? begin : first) + row,
              from_column = (over_points ? first : begin) + column;
    const bool has_column = from_column < (over_points ? count : end);
    const int rows_left = has_column ? min((over_points ? end : count) - from_row, i64(n_rows)) : 0;
    const int first_feature = padded(product.n_from_previous);
    const bool is_feature = C::joins_features && is_layer_input && from_column >= first_feature;
    const Matrix& from = is_feature ? product.features[order] : matrices[order];
    const T* source = static_cast<T*>(from.data) + from_row * from.point_stride +
                      (is_feature ? from_column - first_feature : from_column);
    T* target = slab.at(shuffles ? shuffled(row) : row, column);
    TINYENC_UNROLL
    for (int i = 0; i < n_rows; i += row_step) {
      if (row_step > n_rows && row >= n_rows) break;
      start_copy(row_step % 8 == 0 ? target + slab.offset(i, 0) : slab.at(row + i, column),
                 source + i * from.point_stride, i < rows_left);
    }
  }

  TINYENC_FN void load(int stage, i64 begin, i64 end) const {
    TINYENC_UNROLL
    for (int order = 0; order < n_orders; ++order) {
      load_slab<a_rows, a_width, false, !over_points>(a_slab(stage, order), product.input, order,
                                                      first_row, product.n_rows, begin, end);
    }
    TINYENC_UNROLL
    for (int order = 0; order < b_orders; ++order) {
      load_slab<b_rows, b_width, !over_points, over_points>(
          b_slab(stage, order), product.factor, order, first_column, product.n_columns, begin, end);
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

template <class C>
using ActivationOf = typename C::template Activations<0>;

template <class C>
TINYENC_FN void layer_forward(const ProductArguments& arguments) {
  const Product<C, false> product(arguments, 0, arguments.n_terms);
  product.for_each_block([&](const Place& place, const auto& sums) {
    const auto activated =
        each([](auto z) { return ActivationOf<C>::at(z); }, product.with_bias(place, sums));
    const auto output = each([](auto x) { return x.value; }, activated);
    if constexpr (C::y_type >= 0) {
      product.write_output(place, arguments.n_columns, output);
    } else {
      product.write(arguments.kept, place, output);
      if (C::keeps_slopes)
        product.write(arguments.slopes, place, each([](auto x) { return x.slope; }, activated));
    }
  });
}

/// The gradient before the last activation. A call that does not need its input has no terms.
template <class C>
TINYENC_FN void last_layer_gradient(const ProductArguments& arguments) {
  const Product<C, false> product(arguments, 0, arguments.n_terms);
  product.for_each_block([&](const Place& place, const auto& sums) {
    const auto dy = product.read_upstream(place, arguments.n_columns);
    product.write(arguments.output_gradient, place,
                  product.template output_gradient<ActivationOf<C>>(
                      place, arguments.n_columns, product.with_bias(place, sums), dy));
  });
}

/// The activation is that of the layer before.
template <class C>
TINYENC_FN void layer_backward(const ProductArguments& arguments) {
  constexpr bool is_curved = ActivationOf<C>::is_curved;
  const Matrix* kept = is_curved ? arguments.slopes : arguments.kept;
  Product<C, false>::prefetch_tile(arguments, kept[0]);
  const Product<C, false> product(arguments, 0, arguments.n_terms);
  product.for_each_block([&](const Place& place) { return product.read(kept, place, is_curved); },
                         [&](const Place& place, const auto& sums, const auto& at) {
                           product.write(arguments.input_gradient, place,
                                         product.template pull_back<ActivationOf<C>>(sums, at));
                         });
}

template <class C>
TINYENC_FN void features_backward(const ProductArguments& arguments) {
  const Product<C, false> product(arguments, 0, arguments.n_terms);
  product.for_each_block([&](const Place& place, const auto& sums) {
    product.template write_dfeatures<C::adds_dfeatures>(place, arguments.n_columns, sums);
  });
}

/// For a grid of (tiles, shares of the points).
template <class C>
TINYENC_FN void matrix_gradient(const ProductArguments& arguments) {
  using Real = typename NetworkEnds<C>::Real;
  const i64 begin = blockIdx.y * arguments.n_terms;
  const Product<C, true> product(arguments, begin,
                                 min(begin + arguments.n_terms, arguments.n_points));
  const i64 part = blockIdx.y * arguments.gradient.part_stride;
  if (product.sums_bias)
    product.add_bias_gradient(static_cast<Real*>(arguments.gradient.biases) + part);
  Real* matrix = static_cast<Real*>(arguments.gradient.matrices) + part;
  product.for_each_block([&](const Place& place, const auto& sums) {
    const int n_columns = C::joins_features ? arguments.n_inputs : arguments.n_columns;
    const int n_from_previous = C::joins_features ? arguments.n_from_previous : 0;
    product.add_gradient(matrix, arguments.n_rows, n_columns, place.first_point,
                         weights_of_inputs(place.first_feature, n_from_previous, n_columns),
                         part_of(sums, C::directed));
  });
}

}  // namespace tinyenc::cuda
