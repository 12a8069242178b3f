// Copies from global to shared memory that run while their threads go on, from sm_80 on.
#pragma once

#include "cuda/kernels/common.cuh"

namespace tinyenc::cuda {

/// Copies up to 16 bytes, and fills the rest of the 16 with zeros.
TINYENC_FN void start_partial_copy(void* to, const void* from, int n_bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(n_bytes)
               : "memory");
}

TINYENC_FN void start_copy(void* to, const void* from, bool exists) {
  start_partial_copy(to, from, exists ? 16 : 0);
}

/// Copies 8 or 16 bytes, which are aligned to their size.
template <class Value>
TINYENC_FN void start_copy(Value& to, const Value& from) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(shared_address(&to)), "l"(&from),
               "n"(sizeof(Value))
               : "memory");
}

TINYENC_FN void end_copy_group() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits for this thread's own copies.
template <int n_groups_in_flight>
TINYENC_FN void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(n_groups_in_flight) : "memory");
}

/// Hopper's barrier in shared memory, at which arriving and waiting are separate.
struct Barrier {
  u64 state;

  TINYENC_FN void initialize(int n_arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)),
                 "r"(n_arrivals)
                 : "memory");
  }

  TINYENC_FN void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }

  /// Starts a copy of any length, whose end counts as an arrival.
  TINYENC_FN void start_copy(void* to, const void* from, int n_bytes) {
    asm volatile(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %3;"
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%1], [%2], %3, [%0];" ::
            "r"(shared_address(this)),
        "r"(shared_address(to)), "l"(from), "r"(n_bytes)
        : "memory");
  }

  /// `parity` is that of the number of times that it has opened before.
  TINYENC_FN void wait(u32 parity) {
    asm volatile(
        "{ .reg .pred done;\n"
        "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@!done bra again; }" ::"r"(shared_address(this)),
        "r"(parity)
        : "memory");
  }
};

}  // namespace tinyenc::cuda
