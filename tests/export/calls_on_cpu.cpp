// Runs calls.cu on a CPU. The lanes of a warp are coroutines, and its instructions are written out
// from their descriptions in the PTX manual.
#include <ucontext.h>

#include "calls.cu"

namespace {

using u32 = unsigned;

constexpr int n_lanes = 32, stack_bytes = 1 << 21;
ucontext_t caller, contexts[n_lanes];
int running;

struct EmulatedWarp {
  static constexpr bool exist = true;

  static int lane() { return running; }

  static u32 round_pair(float first, float second) {
    const _Float16 halves[] = {_Float16(first), _Float16(second)};
    return __builtin_bit_cast(u32, halves);
  }

  static float widen(u32 pair, int index) {
    return __builtin_bit_cast(_Float16, static_cast<unsigned short>(pair >> 16 * index));
  }

  static u32 exchange(u32 word, int mask) { return share({{word}})[lane() ^ mask].at[0]; }

  static u32 transpose(u32 pair) {
    const Words* all = share({{pair}});
    const int row = lane() / 4, column = lane() % 4 * 2;
    return round_pair(element(all, 0, column, row), element(all, 0, column + 1, row));
  }

  static void multiply_add(float* upper, float* lower, const u32* upper_left, const u32* lower_left,
                           const u32* right) {
    const Words* all =
        share({{upper_left[0], upper_left[1], lower_left[0], lower_left[1], right[0], right[1]}});
    const int row = lane() / 4, column = lane() % 4 * 2;
    for (int i = 0; i < 2; ++i) {
      for (int k = 0; k < 16; ++k) {
        const float factor = element(all, 4 + k / 8, column + i, k % 8);
        upper[i] += element(all, k / 8, row, k % 8) * factor;
        lower[i] += element(all, 2 + k / 8, row, k % 8) * factor;
      }
    }
  }

 private:
  struct Words {
    u32 at[6];
  };

  static float element(const Words* all, int matrix, int row, int column) {
    return widen(all[4 * row + column / 2].at[matrix], column % 2);
  }

  /// Lets every other lane run up to the same instruction. A lane is one instruction ahead at most.
  static const Words* share(Words own) {
    static Words slots[2][n_lanes];
    static int n_shared[n_lanes];
    const int self = running;
    Words* all = slots[n_shared[self]++ % 2];
    all[self] = own;
    running = (self + 1) % n_lanes;
    swapcontext(&contexts[self], &contexts[running]);
    return all;
  }
};

const Arrays* warp_arrays;
long long warp_start;

void run_lane() {
  call<model::detail::WarpWideOn<EmulatedWarp>>(*warp_arrays, warp_start + running);
  ++running;
  setcontext(running < n_lanes ? &contexts[running] : &caller);
}

}  // namespace

extern "C" __attribute__((visibility("default"))) void per_thread(const Arrays* arrays) {
  for (long long i = 0; i < arrays->n_points; ++i) call<PerThread>(*arrays, i);
}

extern "C" __attribute__((visibility("default"))) void warp_wide(const Arrays* arrays) {
  static char stacks[n_lanes][stack_bytes];
  warp_arrays = arrays;
  for (warp_start = 0; warp_start < arrays->n_points; warp_start += n_lanes) {
    for (int lane = 0; lane < n_lanes; ++lane) {
      getcontext(&contexts[lane]);
      contexts[lane].uc_stack.ss_sp = stacks[lane];
      contexts[lane].uc_stack.ss_size = stack_bytes;
      makecontext(&contexts[lane], run_lane, 0);
    }
    running = 0;
    swapcontext(&caller, &contexts[0]);
  }
}
