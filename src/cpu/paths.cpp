#include "cpu/paths.h"

#include <atomic>
#include <stdexcept>

#include "cpu/thread_pool.h"
#include "platform/processors.h"
#include "tinyenc/devices.h"

namespace tinyenc::cpu {
namespace {

#define TINYENC_LOOPS_OF(path) \
  path::table_loops, path::fixed_loops, path::network_loops, path::fill_patches, path::update_params

/// The paths that compute in float32 and that this machine can run, fastest first.
const std::vector<Path>& usable_paths() {
  static const std::vector<Path> paths = [] {
    std::vector<Path> found;
#ifdef __x86_64__
    const platform::X86Features features = platform::x86_features();
    if (features.avx512) found.push_back({"avx512", TINYENC_LOOPS_OF(avx512)});
    if (features.avx2) found.push_back({"avx2", TINYENC_LOOPS_OF(avx2)});
#endif
#ifdef __aarch64__
    found.push_back({"neon", TINYENC_LOOPS_OF(baseline)});
#else
    found.push_back({"baseline", TINYENC_LOOPS_OF(baseline)});
#endif
    return found;
  }();
  return paths;
}

std::atomic<std::size_t> selected = 0;

}  // namespace

const Path& path_for(DType dtype) {
  static const Path scalar{"float64", TINYENC_LOOPS_OF(float64)};
  return dtype == DType::Float64 ? scalar : usable_paths()[selected];
}

void select_path(std::string_view name) {
  std::string names;
  for (std::size_t i = 0; i < usable_paths().size(); ++i) {
    if (usable_paths()[i].name == name) {
      selected = i;
      return;
    }
    names.append(i == 0 ? "" : ", ").append(usable_paths()[i].name);
  }
  throw std::invalid_argument("CPU path: expected one of " + names + ", got " + std::string(name));
}

}  // namespace tinyenc::cpu

tinyenc::CpuInfo tinyenc::cpu_info() {
  CpuInfo info{cpu::path_for(DType::Float32).name, {}, cpu::thread_count(0)};
  for (const cpu::Path& path : cpu::usable_paths()) info.paths.emplace_back(path.name);
  return info;
}
