// How the factors of a tiled product come into shared memory, a slab of a few terms at a time.
#pragma once

#include "cuda/kernels/async_copies.cuh"
#include "cuda/kernels/warpgroup.cuh"

namespace tinyenc::cuda {

template <class C, bool over_points>
struct ProductSlabs {
  using T = TypeOf<C::network_type>;
  static constexpr int n_orders = 1 + C::directed;
  static constexpr int row_warps = C::block_size / warp_size / C::column_warps;
  static constexpr int tile_rows = row_warps * C::row_blocks * block_side;
  static constexpr int tile_columns = C::column_warps * C::column_blocks * block_side;
  static constexpr int depth = C::depth_bytes / sizeof(T), per_copy = 16 / sizeof(T);
  static constexpr int b_orders = 1 + C::b_moves;

  static constexpr bool uses_warpgroups = has_warpgroups && C::in_panels && row_warps % 4 == 0;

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
  const i64 first_term, end;
  const u32 n_column_tiles = (product.n_columns + tile_columns - 1) / tile_columns;
  const i64 first_row = i64(blockIdx.x / n_column_tiles) * tile_rows;
  const int first_column = blockIdx.x % n_column_tiles * tile_columns;

  /// Calls visit(stage, request_next) once each step's slabs are there. It must call
  /// request_next(), which asks for a later step.
  template <class Visit>
  TINYENC_FN void for_each_step(Visit visit) const {
    const int n_steps = (end - first_term + depth - 1) / depth;
#if __CUDA_ARCH__ >= 800
    const auto request = [&](int step) {
      if (step < n_steps) {
        for_each_word(step % C::n_stages, step, [](T* to, const T* from, bool exists, bool takes) {
          if (takes) start_copy(to, from, exists);
        });
      }
      end_copy_group();
    };
    TINYENC_UNROLL_BY(1)
    for (int step = 0; step < C::n_stages - 1; ++step) request(step);
    TINYENC_UNROLL_BY(1)
    for (int step = 0; step < n_steps; ++step) {
      wait_for_copies<C::n_stages - 2>();
      publish_tiles();
      __syncthreads();
      visit(step % C::n_stages, [&] { request(step + C::n_stages - 1); });
    }
#else
    // These GPUs cannot copy in the background, so the next step waits in registers.
    uint4 words[n_orders * copies_in(tile_rows) + b_orders * copies_in(tile_columns)];
    const auto request = [&](int step) {
      if (step >= n_steps) return;
      for_each_word(0, step, [&, i = 0](T*, const T* from, bool exists, bool takes) mutable {
        words[i++] = exists && takes ? __ldg(reinterpret_cast<const uint4*>(from)) : uint4{};
      });
    };
    request(0);
    TINYENC_UNROLL_BY(1)
    for (int step = 0; step < n_steps; ++step) {
      for_each_word(0, step, [&, i = 0](T* to, const T*, bool, bool takes) mutable {
        if (takes) *reinterpret_cast<uint4*>(to) = words[i];
        ++i;
      });
      __syncthreads();
      visit(0, [&] { request(step + 1); });
      __syncthreads();
    }
#endif
  }

  static TINYENC_FN LeftSlab a_slab(int stage, int order) {
    return LeftSlab(stage_start(stage) + order * a_size);
  }
  static TINYENC_FN RightSlab b_slab(int stage, int order) {
    return RightSlab(stage_start(stage) + n_orders * a_size + order * b_size);
  }

 private:
  static TINYENC_FN constexpr int copies_in(int side) {
    return (side * depth / per_copy + C::block_size - 1) / C::block_size;
  }

  static TINYENC_FN T* stage_start(int stage) {
    extern __shared__ __align__(1024) uint4 shared_memory[];
    return reinterpret_cast<T*>(shared_memory) + stage * (n_orders * a_size + b_orders * b_size);
  }

  /// `first` and `count` are along the tile's side; `begin` and `end` along the sum. A thread keeps
  /// to one column, so its copies differ only by constants and by whole rows. A layer's input may
  /// go on into the features.
  template <int n_rows, int width, bool shuffles, bool is_layer_input, class Copy>
  TINYENC_FN void load_slab(Slab<n_rows, width> slab, const Matrix* matrices, int order, i64 first,
                            i64 count, i64 begin, Copy& copy) const {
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
      copy(row_step % 8 == 0 ? target + slab.offset(i, 0) : slab.at(row + i, column),
           source + i * from.point_stride, i < rows_left, row_step <= n_rows || row < n_rows);
    }
  }

  /// Calls copy(to, from, whether that exists, whether this thread takes part) for a step's words.
  template <class Copy>
  TINYENC_FN void for_each_word(int stage, int step, Copy copy) const {
    const i64 begin = first_term + i64(step) * depth;
    TINYENC_UNROLL
    for (int order = 0; order < n_orders; ++order) {
      load_slab<a_rows, a_width, false, !over_points>(a_slab(stage, order), product.input, order,
                                                      first_row, product.n_rows, begin, copy);
    }
    TINYENC_UNROLL
    for (int order = 0; order < b_orders; ++order) {
      load_slab<b_rows, b_width, !over_points, over_points>(b_slab(stage, order), product.factor,
                                                            order, first_column, product.n_columns,
                                                            begin, copy);
    }
  }
};

}  // namespace tinyenc::cuda
