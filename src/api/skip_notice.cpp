#include "api/skip_notice.h"

#include <bit>
#include <map>
#include <mutex>
#include <span>

#include "core/log.h"
#include "cuda/driver.h"
#include "tinyenc/call.h"

namespace tinyenc {
namespace {

constexpr std::size_t notices_per_block = 4096;
constexpr const char* advice =
    "check the data for NaN and infinity, or try a lower learning rate or float32";

/// These few bytes are never freed. That would wait for the GPU, and a graph may still write here.
math::Notice* pinned_notice(int device) {
  static std::mutex mutex;
  static std::map<int, std::span<math::Notice>> unused_by_device;
  const std::lock_guard lock(mutex);
  std::span<math::Notice>& unused = unused_by_device[device];
  if (unused.empty()) {
    void* const block =
        cuda::DeviceScope(device)->allocate_pinned(notices_per_block * sizeof(math::Notice), 0);
    unused = {static_cast<math::Notice*>(block), notices_per_block};
  }
  math::Notice& notice = unused.front() = {};
  unused = unused.subspan(1);
  return &notice;
}

}  // namespace

SkipNotice::SkipNotice(int device)
    : notice_(device == cpu_device ? &on_cpu_ : pinned_notice(device)) {}

OrderHint SkipNotice::order_hint(bool is_curious) const {
  const PointOrder latest{static_cast<volatile math::Notice*>(notice_)->point_order};
  return {is_curious && latest == PointOrder::Coherent ? PointOrder::Unknown : latest,
          &notice_->point_order};
}

void SkipNotice::warn() {
  const std::uint32_t count = static_cast<volatile math::Notice*>(notice_)->n_skipped;
  if (std::bit_width(count) <= std::bit_width(n_reported_)) return;
  n_reported_ = count;
  log(Severity::Warning, "steps skipped so far, because their loss or gradient was not finite: " +
                             std::to_string(count) + "; " + advice);
}

bool SkipNotice::has_stalled() {
  warn();
  volatile math::Notice* const notice = notice_;
  if (!notice->has_stalled) return false;
  notice->has_stalled = 0;
  return true;
}

std::string SkipNotice::stall_message() {
  return "training has stalled: in at least " + std::to_string(math::max_excess_overflows) +
         " recent steps, the loss, the gradient or its square was not finite; " + advice;
}

}  // namespace tinyenc
