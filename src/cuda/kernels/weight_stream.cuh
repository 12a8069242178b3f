// The weights of a network that outgrow shared memory. One kernel packs them into chunks, in the
// order of their use, and each block of the next has these go round through a ring of slots.
#pragma once

#include "cuda/kernels/packed_products.cuh"
#include "cuda/kernels/streamed_arguments.h"

namespace tinyenc::cuda {

/// Which column of a product stands at `place` among the instructions' columns.
TINYENC_FN int column_at(int place, int lane_columns) {
  const int within = place % (4 * lane_columns);
  return place - within + within % 8 / 2 * lane_columns + within / 8 * 2 + within % 2;
}

/// For a grid of (chunks, products). A chunk is a `PackedFactor`, and then the product's biases.
/// Padding gets zeros, so whatever a padded unit holds adds nothing to the next layer.
template <class C>
TINYENC_FN void pack_weights(const PackArguments& arguments) {
  using T = TypeOf<C::network_type>;
  constexpr int step_terms = step_bytes / sizeof(T), word_terms = 4 / sizeof(T);
  const PackedWeights& product = arguments.products[blockIdx.y];
  if (blockIdx.x >= product.n_chunks) return;
  const auto* params = static_cast<const TypeOf<C::params_type>*>(arguments.params);
  uint4* chunk =
      static_cast<uint4*>(arguments.chunks) + (product.first_chunk + blockIdx.x) * C::chunk_words;
  const auto [n_columns, n_steps] = product.shape;
  const int first_place = blockIdx.x % product.n_groups * n_columns;
  const int first_step = blockIdx.x / product.n_groups * n_steps;
  const int gap = (step_terms - product.n_first_terms % step_terms) % step_terms;

  const auto weight = [&](int column, int term) -> float {
    const bool is_later = term >= product.n_first_terms + gap;
    if (is_later) term -= gap;
    if (column >= product.n_columns ||
        term >= product.n_first_terms + is_later * product.n_later_terms)
      return 0;
    return params[product.matrix_offset + column * product.column_stride +
                  term * product.term_stride];
  };
  const int n_words = 4 * n_steps * n_columns;
  for (int i = threadIdx.x; i < n_words; i += C::block_size) {
    // Adjacent threads take the lines of a step, whose weights share cache lines.
    const int line = i / (4 * n_columns) * 4 + i % 4, place = i / 4 % n_columns;
    const int column = column_at(first_place + place, product.lane_columns);
    u32 high[4], low[4];
    TINYENC_UNROLL
    for (int lane = 0; lane < 4; ++lane) {
      // A lane has 16 adjacent bytes of a step, and each line meets four of them.
      const int term = (first_step + line / 4) * step_terms + (4 * lane + line % 4) * word_terms;
      if constexpr (sizeof(T) == 2) {
        high[lane] = round_pair<T>(weight(column, term), weight(column, term + 1));
      } else {
        const SplitFloat parts(weight(column, term));
        high[lane] = parts.high;
        low[lane] = parts.low;
      }
    }
    uint4* word = chunk + line * n_columns + place;
    *word = math::bit_cast<uint4>(high);
    if constexpr (sizeof(T) == 4) word[n_words] = math::bit_cast<uint4>(low);
  }
  if (const int i = threadIdx.x; product.bias_offset >= 0 && i < product.n_groups * n_columns) {
    const int column = column_at(shuffled(i), product.lane_columns);
    reinterpret_cast<float*>(chunk + C::weight_words)[i] =
        column < product.n_columns ? float(params[product.bias_offset + column]) : 0;
  }
}

/// Each warp reads all the chunks once for each of its tiles. The last warp to be done with a slot
/// refills it, so no warp is set aside for that and none waits for another.
template <class C>
class WeightRing {
 public:
  static constexpr int n_words = C::n_slots * (C::chunk_words + 1);

  /// The block's teams take `n_tiles` tiles in turn.
  TINYENC_FN WeightRing(const StreamedArguments& arguments, uint4* memory, int n_tiles)
      : arguments_(arguments),
        memory_(memory),
        n_unrequested_((n_tiles + C::n_teams - 1) / C::n_teams * arguments.n_chunks) {
    for (int slot = 0; slot < C::n_slots; ++slot) {
      if (threadIdx.x == 0) {
        state(slot).n_done = 0;
        state(slot).is_full.initialize(1);
        publish_tiles();
      }
      request(slot, threadIdx.x == 0);
    }
    __syncthreads();
  }

  /// Waits for the next chunk.
  TINYENC_FN const uint4* peek() const {
    state(next_).is_full.wait(parity_);
    return memory_ + next_ * C::chunk_words;
  }

  TINYENC_FN const uint4* take() {
    const uint4* chunk = peek();
    if (++next_ == C::n_slots) {
      next_ = 0;
      parity_ ^= 1;
    }
    return chunk;
  }

  /// The last round of tiles may have fewer teams.
  TINYENC_FN void set_n_readers(int n_teams) {
    n_other_warps_ = __shfl_sync(whole_warp, 4 * n_teams - 1, 0);
  }

  /// Gives back the chunk that this warp took `age` takes ago.
  TINYENC_FN void give_back(int age) {
    const int slot = next_ - age + (next_ < age ? C::n_slots : 0);
    u32 n_earlier = 0;
    if (lane_index() == 0) n_earlier = atomicInc(&state(slot).n_done, n_other_warps_);
    request(slot, n_earlier == n_other_warps_);
    __syncwarp();
  }

 private:
  struct alignas(16) SlotState {
    Barrier is_full;
    u32 n_done;
  };

  TINYENC_FN SlotState& state(int slot) const {
    return reinterpret_cast<SlotState*>(memory_ + C::n_slots * C::chunk_words)[slot];
  }

  /// Every thread keeps count, and one `copies`.
  TINYENC_FN void request(int slot, bool copies) {
    if (copies && n_unrequested_ > 0) {
      state(slot).is_full.start_copy(
          memory_ + slot * C::chunk_words,
          static_cast<const uint4*>(arguments_.chunks) + to_request_ * C::chunk_words,
          16 * C::chunk_words);
    }
    --n_unrequested_;
    if (++to_request_ == arguments_.n_chunks) to_request_ = 0;
  }

  const StreamedArguments& arguments_;
  uint4* const memory_;
  int n_unrequested_, to_request_ = 0, next_ = 0;
  u32 parity_ = 0, n_other_warps_ = 0;
};

}  // namespace tinyenc::cuda
