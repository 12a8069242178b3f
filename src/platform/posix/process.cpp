#include "platform/process.h"

#include <pthread.h>
#include <sys/mman.h>

#include <cstdint>

namespace tinyenc::platform {

void after_each_fork(void (*action)()) { pthread_atfork(nullptr, nullptr, action); }

void advise_huge_pages([[maybe_unused]] void* memory, [[maybe_unused]] std::size_t n_bytes) {
#ifdef MADV_HUGEPAGE
  constexpr std::uintptr_t page = 2 << 20;
  const auto address = reinterpret_cast<std::uintptr_t>(memory);
  const auto begin = (address + page - 1) / page * page, end = (address + n_bytes) / page * page;
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

}  // namespace tinyenc::platform
