// Reports skipped steps without waiting for a GPU, which writes their count into host memory.
#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <utility>

#include "core/log.h"
#include "cuda/driver.h"
#include "tinyenc/call.h"

namespace tinyenc {

class SkipNotice {
 public:
  explicit SkipNotice(int device) : device_(device) {
    if (device == cpu_device) return;
    count_ = static_cast<std::uint32_t*>(cuda::DeviceScope(device).allocate_pinned(sizeof *count_));
    *count_ = 0;
  }
  SkipNotice(const SkipNotice&) = delete;
  ~SkipNotice() {
    if (device_ != cpu_device) cuda::release(device_, cuda::Resource::PinnedMemory, count_);
  }

  std::uint32_t* address() const { return count_; }

  /// Warns of the first skipped step, and then each time that their number has doubled.
  void report() {
    const std::uint32_t count = *static_cast<volatile std::uint32_t*>(count_);
    if (std::bit_width(count) <= std::bit_width(reported_)) return;
    reported_ = count;
    log(Severity::Warning,
        "steps skipped so far, because their loss or gradient was not finite: " +
            std::to_string(count) +
            "; check the data for NaN and infinity, or try a lower learning rate or float32");
  }

 private:
  int device_;
  std::uint32_t on_cpu_ = 0, reported_ = 0;
  std::uint32_t* count_ = &on_cpu_;
};

}  // namespace tinyenc
