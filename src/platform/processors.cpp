#include "platform/processors.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <fstream>
#include <sstream>
#include <string>
#include <thread>

#ifdef _WIN32
#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <windows.h>
#elif defined(__linux__)
#include <sched.h>
#endif

namespace tinyenc::platform {
namespace {

namespace fs = std::filesystem;

/// The cores that it takes to use `time` in each `period`. A time below 1 means no limit.
std::optional<int> cores_for(std::int64_t time, std::int64_t period) {
  if (time < 1 || period < 1) return std::nullopt;
  return static_cast<int>(std::min<std::int64_t>((time - 1) / period + 1, INT32_MAX));
}

enum class CgroupVersion { One, Two };

bool lists_cpu(const std::string& controllers) {
  return ("," + controllers + ",").find(",cpu,") != std::string::npos;
}

/// A line of the file reads `4:cpu,cpuacct:/group` in version 1, and `0::/group` in version 2.
fs::path own_group(const fs::path& root, CgroupVersion version) {
  std::ifstream file(root / "proc/self/cgroup");
  std::string id, controllers, group;
  while (getline(file, id, ':') && getline(file, controllers, ':') && getline(file, group)) {
    if (version == CgroupVersion::One ? lists_cpu(controllers) : id == "0") return group;
  }
  return {};
}

/// The list of mounts writes a space or a backslash as a backslash and three octal digits.
fs::path unescaped(std::string text) {
  for (auto at = text.find('\\'); at != text.npos; at = text.find('\\', at + 1)) {
    int code = 0;
    std::istringstream(text.substr(at + 1, 3)) >> std::oct >> code;
    text.replace(at, 4, 1, static_cast<char>(code));
  }
  return text;
}

/// A missing file, or the word "max" in place of a number, leaves the time at 0.
std::optional<int> quota_in(const fs::path& folder, CgroupVersion version) {
  std::int64_t time = 0, period = 0;
  if (version == CgroupVersion::One) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> time;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  } else {
    std::ifstream(folder / "cpu.max") >> time >> period;
  }
  return cores_for(time, period);
}

#ifdef _WIN32

int all_cores() { return static_cast<int>(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS)); }

int allowed_cores() {
  // A mask covers one group of at most 64 cores, so only one that leaves some out is a limit.
  DWORD_PTR own = 0, all = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &own, &all);
  return own != 0 && own != all ? std::popcount(own) : all_cores();
}

/// A container is a job, whose cap counts ten-thousandths of the whole machine.
std::optional<int> container_quota() {
  JOBOBJECT_CPU_RATE_CONTROL_INFORMATION limit = {};
  QueryInformationJobObject(nullptr, JobObjectCpuRateControlInformation, &limit, sizeof limit,
                            nullptr);
  if (!(limit.ControlFlags & JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP)) return std::nullopt;
  return cores_for(std::int64_t{limit.CpuRate} * all_cores(), 10'000);
}

#else

int allowed_cores() {
#ifdef __linux__
  if (cpu_set_t cores; sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
#endif
  return static_cast<int>(std::thread::hardware_concurrency());
}

std::optional<int> container_quota() { return cgroup_quota("/"); }

#endif

}  // namespace

std::optional<int> cgroup_quota(const fs::path& root) {
  std::optional<int> tightest;
  std::ifstream mounts(root / "proc/self/mountinfo");
  // A line reads `37 36 0:33 /top/group /mount/point rw shared:9 - cgroup cgroup rw,cpu`.
  for (std::string line; getline(mounts, line);) {
    std::istringstream fields(line);
    std::string skipped, top_group, mount_point, type, options;
    fields >> skipped >> skipped >> skipped >> top_group >> mount_point;
    while (fields >> skipped && skipped != "-") continue;
    fields >> type >> skipped >> options;
    if (type != "cgroup2" && !(type == "cgroup" && lists_cpu(options))) continue;

    // A container often mounts only its own part of the tree, and may also see other parts.
    const auto version = type == "cgroup" ? CgroupVersion::One : CgroupVersion::Two;
    const fs::path group = own_group(root, version).lexically_relative(unescaped(top_group));
    if (group.empty() || *group.begin() == "..") continue;

    fs::path folder = root / unescaped(mount_point).relative_path();
    for (const fs::path& name : "." / group) {
      const std::optional<int> quota = quota_in(folder /= name, version);
      if (quota && (!tightest || *quota < *tightest)) tightest = quota;
    }
  }
  return tightest;
}

std::optional<int> cpu_quota() {
  static const std::optional<int> quota = container_quota();
  return quota;
}

int usable_cores() { return std::clamp(allowed_cores(), 1, cpu_quota().value_or(INT32_MAX)); }

#ifdef __x86_64__

// The compilers' `__builtin_cpu_supports` needs a run-time library that not all of them set up on
// Windows, and their headers for CPUID clash there. The bits are those of Intel's manual.
X86Features x86_features() {
  struct Registers {
    std::uint32_t a, b, c, d;
  };
  const auto cpuid = [](std::uint32_t leaf) {
    Registers found;
    asm("cpuid" : "=a"(found.a), "=b"(found.b), "=c"(found.c), "=d"(found.d) : "a"(leaf), "c"(0));
    return found;
  };
  const auto has_all = [](std::uint32_t bits, std::uint32_t wanted) { return !(wanted & ~bits); };

  constexpr std::uint32_t fma = 1u << 12, xgetbv = 1u << 27, avx = 1u << 28, f16c = 1u << 29;
  if (cpuid(0).a < 7 || !has_all(cpuid(1).c, fma | xgetbv | avx | f16c)) return {};

  // Wide registers are of no use unless the system saves them when it switches threads.
  constexpr std::uint32_t registers_of_avx = 0x06, registers_of_avx512 = 0xe0;
  std::uint32_t saved;
  asm volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");

  constexpr std::uint32_t avx2 = 1u << 5, avx512f = 1u << 16, avx512dq = 1u << 17,
                          avx512bw = 1u << 30, avx512vl = 1u << 31;
  const std::uint32_t extensions = cpuid(7).b;
  const bool has_avx2 = has_all(saved, registers_of_avx) && has_all(extensions, avx2);
  return {has_avx2, has_avx2 && has_all(saved, registers_of_avx512) &&
                        has_all(extensions, avx512f | avx512dq | avx512bw | avx512vl)};
}

#else

X86Features x86_features() { return {}; }

#endif

}  // namespace tinyenc::platform
