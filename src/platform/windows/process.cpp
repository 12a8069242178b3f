#include "platform/process.h"

namespace tinyenc::platform {

void after_each_fork(void (*)()) {}

void advise_huge_pages(void*, std::size_t) {}

}  // namespace tinyenc::platform
