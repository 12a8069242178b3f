#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>

namespace tinyenc::cpu {

/// Fresh memory in small pages costs a fault every 4 KiB, and random access to it misses the TLB.
inline void advise_huge_pages([[maybe_unused]] void* memory, [[maybe_unused]] std::size_t n_bytes) {
#ifdef MADV_HUGEPAGE
  constexpr std::uintptr_t page = 2 << 20;
  const auto address = reinterpret_cast<std::uintptr_t>(memory);
  const auto begin = (address + page - 1) / page * page, end = (address + n_bytes) / page * page;
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

}  // namespace tinyenc::cpu
