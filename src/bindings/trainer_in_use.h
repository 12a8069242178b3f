#pragma once

#include "tinyenc/trainer.h"

namespace tinyenc::bindings {

/// A signal's handler may run in the middle of a trainer's call. It can read and save that trainer,
/// whose state has not changed yet, but anything else would disturb the memory that the call uses.
class TrainerInUse {
 public:
  explicit TrainerInUse(const Trainer& trainer, bool only_reads = false) : trainer_(trainer) {
    for (const TrainerInUse* use = outer_; use && !only_reads; use = use->outer_) {
      if (&use->trainer_ != &trainer) continue;
      throw std::runtime_error(
          "a signal handler can only read or save a trainer that is in the middle of a call; set a "
          "flag there, and act on it after the call");
    }
    innermost = this;
  }
  ~TrainerInUse() { innermost = outer_; }
  TrainerInUse(const TrainerInUse&) = delete;

 private:
  static inline thread_local const TrainerInUse* innermost = nullptr;
  const Trainer& trainer_;
  const TrainerInUse* const outer_ = innermost;
};

}  // namespace tinyenc::bindings
