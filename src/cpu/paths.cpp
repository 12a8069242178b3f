#include "cpu/paths.h"

#include <atomic>
#include <stdexcept>

#include "cpu/thread_pool.h"
#include "tinyenc/devices.h"

namespace tinyenc::cpu {
namespace {

const std::vector<Path>& usable_paths() {
  static const std::vector<Path> paths = [] {
    std::vector<Path> found;
#ifdef __x86_64__
    // Every processor with AVX2 and FMA also has F16C.
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
      if (__builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
          __builtin_cpu_supports("avx512vl")) {
        found.push_back({"avx512", avx512::table_loops, avx512::fixed_loops, avx512::network_loops,
                         avx512::fill_patches, avx512::update_params});
      }
      found.push_back({"avx2", avx2::table_loops, avx2::fixed_loops, avx2::network_loops,
                       avx2::fill_patches, avx2::update_params});
    }
#endif
    found.push_back({"portable", portable::table_loops, portable::fixed_loops,
                     portable::network_loops, portable::fill_patches, portable::update_params});
    return found;
  }();
  return paths;
}

std::atomic<std::size_t> selected = 0;

}  // namespace

const Path& path_for(DType dtype) {
  static const Path scalar{"float64",
                           float64::table_loops,
                           float64::fixed_loops,
                           float64::network_loops,
                           float64::fill_patches,
                           float64::update_params};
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
