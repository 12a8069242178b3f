// The memory and the forks of this process.
#pragma once

#include <cstddef>

namespace tinyenc::platform {

/// Has `action` run in the child of every later fork. Windows has no forks.
void after_each_fork(void (*action)());

/// Fresh memory in small pages costs a fault every 4 KiB, and random access to it misses the TLB.
/// Only Linux can give large pages to memory that is already allocated.
void advise_huge_pages(void* memory, std::size_t n_bytes);

}  // namespace tinyenc::platform
