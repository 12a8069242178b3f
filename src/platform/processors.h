// How many cores this process may use, and which instructions they have.
#pragma once

#include <filesystem>
#include <optional>

namespace tinyenc::platform {

/// The cores that a container's CPU quota pays for, if it has one. It is read at the first call.
std::optional<int> cpu_quota();

/// The cores that the calling thread may run on, or fewer if the quota pays for fewer.
int usable_cores();

/// The tightest CPU quota of this process's Linux control group and of the groups around it, in
/// cores and rounded up. `/proc` and `/sys` are looked for in `root`, so that a test can stand in.
std::optional<int> cgroup_quota(const std::filesystem::path& root);

/// What both the processor and the operating system support. All are false on other processors.
struct X86Features {
  bool avx2 = false;    ///< with FMA and F16C
  bool avx512 = false;  ///< its parts F, DQ, BW and VL, and all that `avx2` stands for
};

X86Features x86_features();

}  // namespace tinyenc::platform
