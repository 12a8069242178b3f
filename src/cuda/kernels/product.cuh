// One layer of any size and type at a time, as a tiled matrix product whose ending does the rest.
// 16-bit types use the tensor cores. The others hold their sums in the same way, and add by hand.
#pragma once

#include "cuda/kernels/network.cuh"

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
  static constexpr int depth = product_depth_bytes / sizeof(T), per_copy = 16 / sizeof(T);
  static constexpr int b_orders = 1 + C::b_moves;

  /// One step's part of a factor that is `side` rows or columns of the tile wide.
  template <int side>
  using Slab = SharedTile<T, over_points ? side : depth>;
  template <int side>
  static constexpr int slab_size = (over_points ? depth : side) * Slab<side>::stride;

  const ProductArguments& product;
  const u32 n_column_tiles = (product.n_columns + tile_columns - 1) / tile_columns;
  const i64 first_row = i64(blockIdx.x / n_column_tiles) * tile_rows;
  const int first_column = blockIdx.x % n_column_tiles * tile_columns;
  const int own_row = threadIdx.x / warp_size / C::column_warps * C::row_blocks * block_side;
  const int own_column = threadIdx.x / warp_size % C::column_warps * C::column_blocks * block_side;
  Block<Real> sums[n_orders][C::row_blocks][C::column_blocks] = {};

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
      start_step(step + C::n_stages - 1);
      const int stage = step % C::n_stages;
      // A sum over points needs only its highest order.
      if (!over_points || !C::directed) add(sums[0], a_slab(stage, 0), b_slab(stage, 0));
      if (C::directed) add(sums[n_orders - 1], a_slab(stage, 1), b_slab(stage, 0));
      if (C::b_moves) add(sums[n_orders - 1], a_slab(stage, 0), b_slab(stage, 1));
    }
  }

  /// Calls visit(place, sums) for each of this warp's blocks that has columns in the result.
  template <class Visit>
  TINYENC_FN void for_each_block(Visit visit) const {
    TINYENC_UNROLL
    for (int i = 0; i < C::row_blocks * C::column_blocks; ++i) {
      const int m = i / C::column_blocks, n = i % C::column_blocks;
      const Place place{first_row + own_row + m * block_side, product.n_rows,
                        first_column + own_column + n * block_side};
      if (place.first_feature < product.n_columns)
        visit(place, Ends::joined(sums[0][m][n], sums[n_orders - 1][m][n]));
    }
  }

  /// Our own arrays are padded to whole blocks.
  TINYENC_FN Block<Number> read(const Matrix* matrices, const Place& place,
                                bool with_tangent) const {
    const auto part = [&](int order) {
      return place.read<T, Real>({matrices[order], true}, padded(product.n_columns));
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

 private:
  static TINYENC_FN T* stage_start(int stage) {
    extern __shared__ uint4 shared_memory[];
    return reinterpret_cast<T*>(shared_memory) +
           stage * (n_orders * slab_size<tile_rows> + b_orders * slab_size<tile_columns>);
  }
  static TINYENC_FN Slab<tile_rows> a_slab(int stage, int order) {
    return {stage_start(stage) + order * slab_size<tile_rows>};
  }
  static TINYENC_FN Slab<tile_columns> b_slab(int stage, int order) {
    return {stage_start(stage) + n_orders * slab_size<tile_rows> + order * slab_size<tile_columns>};
  }

  /// `first` and `count` are along the tile's side; `begin` and `end` along the sum.
  template <int side, bool shuffles>
  static TINYENC_FN void load_slab(Slab<side> slab, const Matrix& from, i64 first, i64 count,
                                   i64 begin, i64 end) {
    constexpr int copies_per_row = (over_points ? side : depth) / per_copy;
    constexpr int n_copies = side * depth / per_copy;
    TINYENC_UNROLL
    for (int i = 0; i < n_copies; i += C::block_size) {
      const u32 copy = i + threadIdx.x;
      if (n_copies % C::block_size != 0 && copy >= n_copies) break;
      const int row = copy / copies_per_row, column = copy % copies_per_row * per_copy;
      T* to = slab.at(shuffles ? shuffled(row) : row, column);
      const i64 from_row = (over_points ? begin : first) + row,
                from_column = (over_points ? first : begin) + column;
      const bool exists =
          from_row < (over_points ? end : count) && from_column < (over_points ? count : end);
      start_copy(
          to,
          static_cast<T*>(from.data) + (exists ? from_row * from.point_stride + from_column : 0),
          exists);
    }
  }

  TINYENC_FN void load(int stage, i64 begin, i64 end) const {
    TINYENC_UNROLL
    for (int order = 0; order < n_orders; ++order) {
      load_slab<tile_rows, false>(a_slab(stage, order), product.input[order], first_row,
                                  product.n_rows, begin, end);
    }
    TINYENC_UNROLL
    for (int order = 0; order < b_orders; ++order) {
      load_slab<tile_columns, !over_points>(b_slab(stage, order), product.factor[order],
                                            first_column, product.n_columns, begin, end);
    }
  }

  TINYENC_FN void add(Block<Real> (&to)[C::row_blocks][C::column_blocks], Slab<tile_rows> a,
                      Slab<tile_columns> b) const {
    if constexpr (sizeof(T) == 2) {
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
          const int row = own_row + m * block_side;
          const Fragment left = over_points ? a.left_over_rows(k, row) : a.left(row, k);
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
    if (!over_points)
      return math::bit_cast<Pack<T, per_copy>>(*reinterpret_cast<uint4*>(slab.at(index, k)));
    Pack<T, per_copy> terms;
    TINYENC_UNROLL
    for (int i = 0; i < per_copy; ++i) terms.at[i] = *slab.at(k + i, index);
    return terms;
  }
};

template <class C>
TINYENC_FN void layer_forward(const ProductArguments& arguments) {
  const Product<C, false> product(arguments, 0, arguments.n_terms);
  product.for_each_block([&](const Place& place, const auto& sums) {
    const auto activated = each([](auto z) { return math::activate<Activation(C::activation)>(z); },
                                product.with_bias(place, sums));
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
                  product.template output_gradient<Activation(C::activation)>(
                      place, arguments.n_columns, product.with_bias(place, sums), dy));
  });
}

/// `activation` is that of the layer before.
template <class C>
TINYENC_FN void layer_backward(const ProductArguments& arguments) {
  constexpr auto kind = Activation(C::activation);
  const Product<C, false> product(arguments, 0, arguments.n_terms);
  product.for_each_block([&](const Place& place, const auto& sums) {
    if constexpr (C::starts_network) {
      product.write_dfeatures(place, arguments.n_columns, sums);
    } else {
      const bool is_curved = math::is_curved(kind);
      const auto kept =
          product.read(is_curved ? arguments.slopes : arguments.kept, place, is_curved);
      product.write(arguments.input_gradient, place, product.template pull_back<kind>(sums, kept));
    }
  });
}

/// For a grid of (tiles, shares of the points).
template <class C>
TINYENC_FN void matrix_gradient(const ProductArguments& arguments) {
  using Real = typename NetworkEnds<C>::Real;
  const i64 begin = blockIdx.y * arguments.n_terms;
  const Product<C, true> product(arguments, begin,
                                 min(begin + arguments.n_terms, arguments.n_points));
  Real* matrix =
      static_cast<Real*>(arguments.gradient.matrices) + blockIdx.y * arguments.gradient.part_stride;
  product.for_each_block([&](const Place& place, const auto& sums) {
    product.add_gradient(matrix, arguments.n_rows, arguments.n_columns, place.first_point,
                         place.first_feature, part_of(sums, C::directed));
  });
}

}  // namespace tinyenc::cuda
