// What the two streamed kernels share. A team of four warps takes 64 rows through all the layers
// of a wide network, while the weights stream past. A lane's part of one product is its part of the
// next one's left factor, so it holds that in shared memory which no other lane touches.
#pragma once

#include "cuda/kernels/steps.cuh"
#include "cuda/kernels/weight_stream.cuh"

namespace tinyenc::cuda {

template <class C>
struct StreamedLayers : NetworkEnds<C> {
  using Ends = NetworkEnds<C>;
  using Ends::n_orders;
  using typename Ends::Number;
  using typename Ends::T;
  using Values = Step<T>;
  using InMemory = StepsInMemory<T, C::directed>;
  static constexpr int team_points = team_rows / n_orders, warp_points = team_points / 4,
                       lane_points = 2 / n_orders;
  using Hidden = typename C::template Activations<0>;
  static constexpr int pass_width = C::n_groups * C::group_columns;
  static constexpr int pass_steps = pass_width / Values::n_terms;
  static constexpr int hidden_steps = C::n_passes * pass_steps;

  /// All that the backward pass needs of an activation that is not curved is a bit for each value.
  /// A lane has a byte of these for each step of a point.
  struct alignas(C::sign_bytes) Signs {
    unsigned char at[C::sign_bytes];
  };
  static constexpr bool has_signs = !Hidden::is_curved && Hidden::kind != Activation::None;

  const StreamedArguments& streamed;
  const int warp = warp_index();
  /// Tiles go round the blocks first, so that a last round that is not full is short everywhere.
  const int n_tiles = ((int(streamed.n_points) - 1) / team_points - blockIdx.x) / gridDim.x + 1;
  int tile = warp / 4;
  WeightRing<C> ring;

  TINYENC_FN explicit StreamedLayers(const StreamedArguments& arguments)
      : Ends{arguments}, streamed(arguments), ring(arguments, shared_words(), n_tiles) {}

  /// Calls visit() for each of this team's tiles, once its input has arrived.
  template <class Visit>
  TINYENC_FN void for_each_tile(Visit visit) {
    TINYENC_UNROLL_BY(1)
    for (wait_for_copies<0>(); tile < n_tiles; tile += C::n_teams) {
      ring.set_n_readers(min(n_tiles - (tile - warp / 4), C::n_teams));
      visit();
      wait_for_copies<0>();
    }
  }

  TINYENC_FN int first_point(int tiles_ahead = 0) const {
    return ((tile + tiles_ahead * C::n_teams) * gridDim.x + blockIdx.x) * team_points +
           warp % 4 * warp_points;
  }
  TINYENC_FN Place place(int block) const {
    const i64 end = C::directed ? first_point() + warp_points : streamed.n_points;
    return {first_point(), min(end, streamed.n_points), block * block_side};
  }

  /// With dual numbers a block has only its upper points, and the lower ones repeat them.
  static TINYENC_FN Block<Number> numbers_of(const Block<float>& rows) {
    Block<Number> numbers;
    TINYENC_UNROLL
    for (int i = 0; i < 8; ++i)
      numbers.at[i / 4][i % 4] =
          Ends::Along::make(rows.at[i / 4 % lane_points][i % 4], rows.at[1][i % 4]);
    return numbers;
  }

  static TINYENC_FN Block<float> rows_of(const Block<Number>& numbers) {
    Block<float> rows = part_of(numbers, 0);
    TINYENC_UNROLL
    for (int i = 0; C::directed && i < 4; ++i)
      rows.at[1][i] = math::highest_order(numbers.at[0][i]);
    return rows;
  }

  /// Starts to copy a tile's rows of `from`, which it then holds after the hidden steps.
  TINYENC_FN void request_input(const Matrix* from, int width, int tiles_ahead) const {
    const InMemory steps(from, 0, width, first_point(tiles_ahead), streamed.n_points);
    TINYENC_UNROLL_BY(1)
    for (int step = 0; step < Values::count_in(width); ++step) {
      TINYENC_UNROLL
      for (int half = 0; half < 2; ++half)
        start_copy(own_word(hidden_steps + step, half), steps.at(step, half),
                   steps.has(step, half));
    }
    end_copy_group();
  }

  static TINYENC_FN uint4* own_word(int step, int half) {
    return shared_words() + WeightRing<C>::n_words + (2 * step + half) * C::block_size +
           threadIdx.x;
  }

  static TINYENC_FN Values held(int step) {
    const uint4 words[] = {*own_word(step, 0), *own_word(step, 1)};
    return math::bit_cast<Values>(words);
  }

  static TINYENC_FN void hold(int step, const Values& values) {
    TINYENC_UNROLL
    for (int half = 0; half < 2; ++half)
      *own_word(step, half) = math::bit_cast<uint4>(values.at[half]);
  }

  TINYENC_FN InMemory steps_of(const Matrix* matrices, int column, int width) const {
    return {matrices, column, u32(width), first_point(), int(streamed.n_points)};
  }

  /// The backward pass holds two layers' signs, so that one's arrive while the other's are in use.
  static TINYENC_FN Signs& held_signs(int l, int half) {
    const int row = 2 * (l & (C::n_sign_layers - 1)) + half;
    return reinterpret_cast<Signs*>(shared_words() + WeightRing<C>::n_words +
                                    2 * C::n_held_steps *
                                        C::block_size)[row * C::block_size + threadIdx.x];
  }

  /// Calls visit(held, kept) with the signs of those of a lane's points that exist.
  template <class Visit>
  TINYENC_FN void for_each_row_of_signs(int l, Visit visit) const {
    TINYENC_UNROLL
    for (int half = 0; half < lane_points; ++half) {
      const int point = first_point() + own_point(half);
      const Matrix& kept = streamed.kept[0];
      T* row = static_cast<T*>(kept.data) + i64(point) * int(kept.point_stride) +
               streamed.layers[l].slopes_column;
      if (point < int(streamed.n_points))
        visit(held_signs(l, half), reinterpret_cast<Signs*>(row)[lane_index() % 4]);
    }
  }

  /// Multiplies the steps that source(step, pass) gives by the next weights, and then holds what
  /// finish(step, its blocks of sums) makes of each step of the product.
  template <class Source, class Finish>
  TINYENC_FN void multiply_hidden(int n_steps, Source source, Finish finish) {
    // Every pass reads the same input, which only the last may overwrite.
    Values waiting[C::n_passes > 1 ? pass_steps : 1];
    static_assert(C::n_passes <= 2);
    TINYENC_UNROLL
    for (int pass = 0; pass < C::n_passes; ++pass) {
      Block<float> sums[pass_width / block_side];
      multiply<C::group_columns, C::group_steps>(sums, n_steps,
                                                 [&](int step) { return source(step, pass); });
      TINYENC_UNROLL
      for (int i = 0; i < pass_steps; ++i) {
        const int step = pass * pass_steps + i;
        const Values values = finish(step, sums + i * Values::n_blocks);
        if (pass + 1 < C::n_passes) waiting[i] = values;
        if (pass + 1 == C::n_passes) hold(step, values);
        if (pass > 0) hold(i, waiting[i]);
      }
    }
  }

  /// The same for a product that leaves the kernel. It calls finish(place, sums) for each block.
  template <class Source, class Finish>
  TINYENC_FN void multiply_end(int n_steps, Source source, Finish finish) {
    Block<float> sums[C::end_columns / block_side];
    multiply<C::end_columns, C::end_steps>(sums, n_steps, source);
    TINYENC_UNROLL
    for (int n = 0; n < C::end_columns / block_side; ++n) finish(place(n), numbers_of(sums[n]));
  }

 private:
  static TINYENC_FN uint4* shared_words() {
    extern __shared__ __align__(1024) uint4 shared_memory[];
    return shared_memory;
  }

  /// While the tensor cores work on a chunk, the warp prepares the steps of the next. So the work
  /// of `source` is hidden, and its traffic is spread over the whole product.
  template <int n_columns, int chunk_steps, int n_blocks, class Source>
  TINYENC_FN void multiply(Block<float> (&sums)[n_blocks], int n_steps, Source source) {
    constexpr int count = n_columns / block_side, depth = 2 * chunk_steps;
    __builtin_assume(n_steps > 0);
    Values next[chunk_steps];
    const auto prepare = [&](int first) {
      TINYENC_UNROLL
      for (int i = 0; i < chunk_steps; ++i)
        next[i] = i == 0 || first + i < n_steps ? source(first + i) : Values{};
    };
    prepare(0);
    start_from_biases(sums);
    TINYENC_UNROLL_BY(1)
    for (int first = 0; first < n_steps; first += chunk_steps) {
      using Left = typename Choose<sizeof(T) == 4, Fragment, Split<Fragment>>::Type;
      Left left[depth];
      TINYENC_UNROLL
      for (int i = 0; i < depth; ++i) left[i] = Left(own_copy(next[i / 2].fragment(i % 2)));
      TINYENC_UNROLL
      for (int group = 0; group < n_blocks / count; ++group) {
        const auto right = PackedFactor<n_columns>::at(ring.take());
        const auto meanwhile = [&] {
          if (first > 0 || group > 0) ring.give_back(2);
          if (group == 0 && first + chunk_steps < n_steps) prepare(first + chunk_steps);
          wait_for_products<0>();
        };
        if constexpr (sizeof(T) == 4) {
          Block<float> terms[count];
          start_split_products(terms, left, right);
          meanwhile();
          pin(terms);
          TINYENC_UNROLL
          for (int n = 0; n < count; ++n) add_to(sums[group * count + n], terms[n]);
        } else {
          TINYENC_UNROLL
          for (Fragment& factor : left) pin(factor);
          pin(sums);
          begin_products();
          TINYENC_UNROLL
          for (int i = 0; i < depth; ++i)
            start_packed_product<T, count>(sums, left[i], right.from(2 * i));
          end_products();
          meanwhile();
          pin(sums);
        }
      }
    }
    ring.give_back(1);
  }

  /// NVRTC 13.0 sees through a plain copy, and then loads the next steps into registers that a
  /// product is still reading. A float32 is copied by being split.
  TINYENC_FN Fragment own_copy(Fragment fragment) const {
    TINYENC_UNROLL
    for (int i = 0; sizeof(T) == 2 && i < 4; ++i)
      asm volatile("xor.b32 %0, %0, %1;" : "+r"(fragment.at[i / 2][i % 2]) : "r"(streamed.zero));
    return fragment;
  }

  template <int n_blocks>
  TINYENC_FN void start_from_biases(Block<float> (&sums)[n_blocks]) const {
    const float4* biases = nullptr;
    if (C::adds_biases) biases = reinterpret_cast<const float4*>(ring.peek() + C::weight_words);
    TINYENC_UNROLL
    for (int n = 0; n < n_blocks; ++n) {
      const float4 b = C::adds_biases ? biases[4 * n + lane_index() % 4] : float4{};
      const float4 lower = C::directed ? float4{} : b;
      sums[n] = {{{b.x, b.y, b.z, b.w}, {lower.x, lower.y, lower.z, lower.w}}};
    }
  }
};

}  // namespace tinyenc::cuda
