// Reports the steps that overflowed without waiting for a GPU, which writes into host memory.
#pragma once

#include <cstdint>
#include <string>

#include "core/operands.h"
#include "tinyenc/math/optimizer.h"

namespace tinyenc {

class SkipNotice {
 public:
  explicit SkipNotice(int device);
  SkipNotice(const SkipNotice&) = delete;

  math::Notice* address() const { return notice_; }

  /// For the next step. If `is_curious`, that step looks at its points even if they seem coherent.
  OrderHint order_hint(bool is_curious) const;

  /// Warns of the first skipped step, and then each time that their number has doubled.
  void warn();
  /// Whether the run has stalled since this was last asked. It warns too.
  bool has_stalled();
  /// The error for a run that has.
  static std::string stall_message();

 private:
  math::Notice on_cpu_ = {};
  math::Notice* notice_;
  std::uint32_t n_reported_ = 0;
};

}  // namespace tinyenc
