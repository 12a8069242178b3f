// The gradients of several large matrices in one launch on Hopper. A block of eight warps sums one
// tile of one matrix over a share of the points, and each warp has 16 of the tile's rows.
#pragma once

#include "cuda/kernels/network.cuh"
#include "cuda/kernels/packed_products.cuh"
#include "cuda/kernels/streamed_arguments.h"

namespace tinyenc::cuda {

template <class C>
struct GradientTile : NetworkEnds<C> {
  using Ends = NetworkEnds<C>;
  using typename Ends::T;
  static constexpr int n_rows = GradientArguments::tile_rows;
  static constexpr int n_columns = GradientArguments::tile_bytes / sizeof(T);
  static constexpr int n_blocks = n_columns / block_side;
  static constexpr int depth = GradientArguments::step_bytes / sizeof(T);

  const GradientProduct& product;
  const int warp = warp_index();
  int first_row, first_column, n_points;
  const T *left, *right;  ///< from the tile's and the share's start
  float *matrix, *bias;

  TINYENC_FN explicit GradientTile(const GradientArguments& arguments)
      : Ends{arguments}, product(own_product(arguments)) {
    const int tile = blockIdx.x - product.first_tile;
    const int n_across = (product.n_columns + n_columns - 1) / n_columns;
    first_row = tile / n_across * n_rows;
    first_column = tile % n_across * n_columns;
    const i64 first_point = i64(blockIdx.y) * arguments.share_points;
    n_points = min(arguments.n_points - first_point, i64(arguments.share_points));
    left = static_cast<const T*>(product.left) + first_point * product.left_stride + first_row;
    right =
        static_cast<const T*>(product.right) + first_point * product.right_stride + first_column;
    const GradientTarget& target = arguments.gradient;
    const i64 part = (blockIdx.y * arguments.parts_per_share + product.part) * target.part_stride;
    matrix = static_cast<float*>(target.matrices) + part + product.matrix_offset;
    const bool sums_bias = C::has_biases && product.bias_offset >= 0 && first_column == 0;
    bias = sums_bias ? static_cast<float*>(target.biases) + part + product.bias_offset : nullptr;
  }

  TINYENC_FN int n_steps() const { return (n_points + depth - 1) / depth; }
  // The arrays are padded to whole blocks.
  TINYENC_FN bool has_row(int row) const { return first_row + row < padded(product.n_rows); }
  TINYENC_FN bool has_column(int column) const {
    return first_column + column < padded(product.n_columns);
  }

  static TINYENC_FN uint4* shared_words() {
    extern __shared__ __align__(1024) uint4 shared_memory[];
    return shared_memory;
  }

 private:
  static TINYENC_FN const GradientProduct& own_product(const GradientArguments& arguments) {
    int i = arguments.n_products - 1;
    while (arguments.products[i].first_tile > blockIdx.x) --i;
    return arguments.products[i];
  }
};

/// Memory bounds this product, so it keeps as many steps on their way as shared memory holds.
template <class C>
struct HalfGradientTile : GradientTile<C> {
  using Tile = GradientTile<C>;
  using Tile::depth;
  using Tile::n_blocks;
  using Tile::n_columns;
  using Tile::n_rows;
  using Tile::product;
  using Tile::Tile;
  using typename Tile::T;
  using Slab = SharedTile<T, InPanels<depth>>;

  TINYENC_FN void run() const {
    Block<float> sums[n_blocks] = {}, bias_sums = {};
    TINYENC_UNROLL_BY(1)
    for (int step = 0; step < C::n_stages - 1; ++step) request(step);
    TINYENC_UNROLL_BY(1)
    for (int step = 0; step < this->n_steps(); ++step) {
      wait_for_copies<C::n_stages - 2>();
      publish_tiles();
      __syncthreads();
      Fragment left[depth / block_side];
      TINYENC_UNROLL
      for (int k = 0; k < depth / block_side; ++k) {
        left[k] = left_slab(step).left_over_rows(k * block_side, this->warp * block_side);
        if (C::has_biases) multiply_add<T>(bias_sums, left[k], all_ones<T>());
        pin(left[k]);
      }
      pin(sums);
      begin_products();
      TINYENC_UNROLL
      for (int k = 0; k < depth / block_side; ++k)
        start_product<T, n_blocks, true, true>(sums, left[k], right_slab(step), k * block_side, 0);
      end_products();
      request(step + C::n_stages - 1);
      wait_for_products<0>();
      pin(sums);
    }
    const int row = this->first_row + this->warp * block_side;
    if (this->bias) this->add_gradient(this->bias, product.n_rows, 1, row, {0, 1}, bias_sums);
    TINYENC_UNROLL
    for (int n = 0; n < n_blocks; ++n) {
      this->add_gradient(this->matrix, product.n_rows, product.matrix_stride, row,
                         {this->first_column + n * block_side, product.n_columns}, sums[n]);
    }
  }

 private:
  static TINYENC_FN Slab left_slab(u32 step) {
    return Slab(reinterpret_cast<T*>(Tile::shared_words()) +
                step % C::n_stages * depth * (n_rows + n_columns));
  }
  static TINYENC_FN Slab right_slab(int step) { return Slab(left_slab(step).at(0, n_rows)); }

  TINYENC_FN void request(int step) const {
    if (step < this->n_steps()) {
      request<n_rows>(left_slab(step), this->left, product.left_stride, step,
                      [&](int row) { return this->has_row(row); });
      request<n_columns>(right_slab(step), this->right, product.right_stride, step,
                         [&](int column) { return this->has_column(column); });
    }
    end_copy_group();
  }

  /// Columns that do not exist are left as they are, since they reach no sum that is used.
  template <int width, class Exists>
  TINYENC_FN void request(Slab slab, const T* from, int stride, int step, Exists exists) const {
    constexpr int copies_per_row = width / 8, row_step = C::block_size / copies_per_row;
    const int row = threadIdx.x / copies_per_row, column = threadIdx.x % copies_per_row * 8;
    if (!exists(column)) return;
    const int point = step * depth + row;
    from += i64(point) * stride + column;
    TINYENC_UNROLL
    for (int i = 0; i < depth; i += row_step) {
      start_copy(slab.at(row, column) + Slab::offset(i, 0), from + i * stride,
                 point + i < this->n_points);
    }
  }
};

/// The instructions cannot transpose float32, but the factors pass through registers anyway to be
/// split. A thread reads 4 points of 4 columns of the right one, and stores a word for each column.
template <class C>
struct FloatGradientTile : GradientTile<C> {
  using Tile = GradientTile<C>;
  using Tile::depth;
  using Tile::n_blocks;
  using Tile::n_columns;
  using Tile::product;
  using Tile::Tile;
  static constexpr int n_lines = depth / 4, n_fragments = depth / 8;
  /// The two teams may be this far apart, so that one multiplies while the other splits.
  static constexpr int steps_ahead = 2;

  /// A lane has two adjacent rows.
  const int own_row = this->warp * block_side + lane_index() / 4 * 2;

  TINYENC_FN void run() const {
    Block<float> sums[n_blocks] = {};
    float bias_sums[2] = {};
    float4 right[4];
    Fragment left[n_fragments];
    Rows left_rows =
        rows_of(this->left, product.left_stride, lane_index() % 4, own_row, this->has_row(own_row));
    Rows right_rows = rows_of(this->right, product.right_stride, 4 * this->warp, 4 * lane_index(),
                              this->has_column(4 * lane_index()));
    if (threadIdx.x < C::n_stages) is_stored(threadIdx.x).initialize(C::block_size / warp_size);
    __syncthreads();
    read(left, left_rows);
    read(right, right_rows);
    TINYENC_UNROLL_BY(1)
    for (int step = 0; step < steps_ahead; ++step) {
      store_right(right, step);
      read(right, right_rows);
    }
    TINYENC_UNROLL_BY(1)
    for (int step = 0; step < this->n_steps(); ++step) {
      Split<Fragment> parts[n_fragments];
      TINYENC_UNROLL
      for (int k = 0; k < n_fragments; ++k) parts[k] = Split(left[k]);
      if (C::has_biases) add_to_bias_sums(bias_sums, left);
      read(left, left_rows);
      is_stored(step).wait(u32(step) / C::n_stages % 2);
      Block<float> terms[n_blocks];
      start_split_products(terms, parts, PackedFactor<n_columns>::at(buffer(step)));
      store_right(right, step + steps_ahead);
      read(right, right_rows);
      prefetch_step(step + 3 * steps_ahead);
      wait_for_products<0>();
      pin(terms);
      TINYENC_UNROLL
      for (int n = 0; n < n_blocks; ++n) add_to(sums[n], terms[n]);
    }
    add_to_gradient(sums, bias_sums);
  }

 private:
  static TINYENC_FN uint4* buffer(u32 step) {
    static_assert(C::n_stages == 2 * steps_ahead + 1 && C::block_size == n_lines * warp_size);
    return Tile::shared_words() + step % C::n_stages * 2 * n_lines * n_columns;
  }

  static TINYENC_FN Barrier& is_stored(u32 step) {
    return reinterpret_cast<Barrier*>(buffer(0) +
                                      C::n_stages * 2 * n_lines * n_columns)[step % C::n_stages];
  }

  /// Where a thread reads next, and how many points there are from there on.
  struct Rows {
    const float* first;
    int stride, count;

    /// The compiler would take four instructions for this.
    TINYENC_FN const float* at(int row) const {
      const float* address;
      asm("mad.wide.s32 %0, %1, %2, %3;" : "=l"(address) : "r"(stride), "r"(4 * row), "l"(first));
      return address;
    }
    template <class Values>
    TINYENC_FN Values read(int row) const {
      return row < count ? __ldcg(reinterpret_cast<const Values*>(at(row))) : Values{};
    }
    TINYENC_FN void advance() { *this = {at(depth), stride, count - depth}; }
  };

  TINYENC_FN Rows rows_of(const float* factor, int stride, int point, int column,
                          bool exists) const {
    return {factor + i64(point) * stride + column, stride, exists ? this->n_points - point : 0};
  }

  static TINYENC_FN void read(Fragment (&left)[n_fragments], Rows& rows) {
    TINYENC_UNROLL
    for (int i = 0; i < n_lines; ++i) {
      const uint2 pair = rows.template read<uint2>(4 * i);
      left[i / 2].at[0][i % 2] = pair.x;
      left[i / 2].at[1][i % 2] = pair.y;
    }
    rows.advance();
  }

  static TINYENC_FN void read(float4 (&right)[4], Rows& rows) {
    TINYENC_UNROLL
    for (int i = 0; i < 4; ++i) right[i] = rows.template read<float4>(i);
    rows.advance();
  }

  TINYENC_FN void prefetch_step(int step) const {
    const int point = step * depth + threadIdx.x / 8, first = threadIdx.x % 8 * block_side;
    if (point >= this->n_points) return;
    if (this->has_row(first)) prefetch(this->left + i64(point) * product.left_stride + first);
    if (this->has_column(first)) prefetch(this->right + i64(point) * product.right_stride + first);
  }

  /// Column 4 i + j stands at 32 j + i, so that a warp's words are adjacent.
  TINYENC_FN void store_right(const float4 (&rows)[4], int step) const {
    uint4* line = buffer(step) + this->warp * n_columns + lane_index();
    TINYENC_UNROLL
    for (int j = 0; j < 4; ++j) {
      const auto split = [&](int i) {
        return SplitFloat(math::bit_cast<Pack<float, 4>>(rows[i]).at[j]);
      };
      const SplitFloat a = split(0), b = split(1), c = split(2), d = split(3);
      line[j * warp_size] = {a.high, b.high, c.high, d.high};
      line[j * warp_size + n_lines * n_columns] = {a.low, b.low, c.low, d.low};
    }
    publish_tiles();
    __syncwarp();
    if (lane_index() == 0) is_stored(step).arrive();
    __syncwarp();
  }

  static TINYENC_FN void add_to_bias_sums(float (&sums)[2], const Fragment (&left)[n_fragments]) {
    TINYENC_UNROLL
    for (int half = 0; half < 2; ++half) {
      float sum = 0;
      TINYENC_UNROLL
      for (int i = 0; i < n_lines; ++i) sum += __uint_as_float(left[i / 2].at[half][i % 2]);
      sums[half] += sum;
    }
  }

  TINYENC_FN void add_to_gradient(const Block<float> (&sums)[n_blocks],
                                  const float (&bias_sums)[2]) const {
    const float unit = this->gradient_unit();
    const bool is_aligned = reinterpret_cast<u64>(this->matrix) % 16 == 0 &&
                            product.matrix_stride % 4 == 0 && product.n_columns % 4 == 0;
    TINYENC_UNROLL
    for (int half = 0; half < 2; ++half) {
      const int row = this->first_row + own_row + half;
      if (this->bias)
        add_for_lanes<4>(this->bias + row, bias_sums[half] * unit, row < product.n_rows);
      TINYENC_UNROLL
      for (int i = 0; i < 8; ++i) {
        const int column = this->first_column + 4 * (i / 2 * 8 + lane_index() % 4 * 2 + i % 2);
        if (row >= product.n_rows || column >= product.n_columns) continue;
        float four[4];
        TINYENC_UNROLL
        for (int j = 0; j < 4; ++j) four[j] = sums[2 * j + i / 4].at[half][i % 4] * unit;
        float* to = this->matrix + i64(row) * product.matrix_stride + column;
        if (is_aligned) add_atomically<4, true>(to, four);
        TINYENC_UNROLL
        for (int j = 0; j < 4; ++j) {
          if (!is_aligned && column + j < product.n_columns) atomicAdd(to + j, four[j]);
        }
      }
    }
  }
};

/// For a grid of (tiles, shares of the points).
template <class C>
TINYENC_FN void matrix_gradients(const GradientArguments& arguments) {
  constexpr bool is_float = sizeof(TypeOf<C::network_type>) == 4;
  if constexpr (is_float) FloatGradientTile<C>(arguments).run();
  if constexpr (!is_float) HalfGradientTile<C>(arguments).run();
}

}  // namespace tinyenc::cuda
