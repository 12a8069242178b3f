#include "cuda/jit/toolchain.h"

#include <algorithm>
#include <set>

#include "platform/environment.h"
#include "tinyenc/devices.h"

namespace tinyenc::cuda {
namespace {

namespace fs = std::filesystem;
using platform::path_variable, platform::text_of;

constexpr int oldest_architecture = 70;
/// The kernels are C++20, which NVRTC compiles from this release on.
constexpr Version oldest_cuda = {12, 0};
/// From sm_90 on, the kernels add vectors atomically.
constexpr Version oldest_with_vector_atomics = {12, 1};
/// It runs on every driver and compiles for every GPU that we accept.
constexpr const char* universal_package = "\"nvidia-cuda-nvrtc-cu12>=12.1\"";
constexpr const char* choice_variable = "TINYENC_NVRTC";

auto& front_end_folders = *new std::function<std::vector<fs::path>()>;

/// The files to try, best first. Bare names come last, and leave the search to the system.
std::vector<fs::path> candidates() {
  std::error_code ignored;
  std::vector<fs::path> folders, files;
  const fs::path chosen = path_variable(choice_variable);
  if (chosen.empty()) {
    if (front_end_folders) folders = front_end_folders();
    for (const fs::path& toolkit : {path_variable("CUDA_HOME"), path_variable("CUDA_PATH")}) {
      if (toolkit.empty()) continue;
      for (const char* part : {"lib64", "lib", "bin", "bin/x64"}) folders.push_back(toolkit / part);
    }
  } else if (is_directory(chosen, ignored)) {
    folders = {chosen};
  } else {
    return {absolute(chosen)};
  }

  const std::vector<std::string> names = platform::nvrtc_names();
  for (const fs::path& folder : folders) {
    for (const std::string& name : names) {
      if (exists(folder / name, ignored)) files.push_back(absolute(folder / name));
    }
  }
  if (chosen.empty()) files.insert(files.end(), names.begin(), names.end());
  return files;
}

std::string gpu_name(int architecture) { return "sm_" + std::to_string(architecture); }

/// What an NVRTC would make for a GPU, or why it cannot serve it.
struct Verdict {
  Target target = {};
  std::string objection = {};
};

Verdict judge(const Nvrtc& nvrtc, int architecture, std::optional<Version> driver) {
  const Version version = nvrtc.version();
  if (version < oldest_cuda) return {.objection = "is too old"};
  if (driver && version.major > driver->major) {
    return {.objection = "needs a driver for CUDA " + std::to_string(version.major)};
  }
  if (architecture >= 90 && version < oldest_with_vector_atomics) {
    return {.objection = "is too old for " + gpu_name(architecture)};
  }
  const std::vector<int> known = nvrtc.architectures();
  const auto above = std::ranges::upper_bound(known, architecture);
  if (above == known.begin()) {
    return {.objection = "no longer compiles for " + gpu_name(architecture)};
  }
  const Target target = {above[-1], above[-1] != architecture};
  // Machine code runs on any driver of its major release, but PTX needs one at least as new.
  if (target.is_ptx && driver && version > *driver) {
    return {.objection = "needs a driver for CUDA " + version.text() + " on this GPU"};
  }
  return {target};
}

std::string remedy(bool has_damaged_copy) {
  std::string text = std::string("Run: pip install ") +
                     (has_damaged_copy ? "--force-reinstall " : "") + universal_package;
  const bool is_chosen = !path_variable(choice_variable).empty();
  if (!front_end_folders) {
    return text + "\nThen set " + choice_variable + " to the folder of that package's libraries.";
  }
  return text + (is_chosen ? std::string("\nThen unset ") + choice_variable +
                                 ", which hides every other copy, and start the program again."
                           : "\nThen start the program again.");
}

void check_the_machine(int architecture, std::optional<Version> driver) {
  if (architecture < oldest_architecture) {
    throw CudaError("this GPU is " + gpu_name(architecture) + ", and tinyenc needs " +
                    gpu_name(oldest_architecture) +
                    " or later: choose another GPU, or the device \"cpu\"");
  }
  if (driver && *driver < oldest_cuda) {
    throw CudaError("the NVIDIA driver runs CUDA " + driver->text() +
                    " at most: install driver 525 or later, for CUDA 12 (on Ubuntu, run: sudo "
                    "ubuntu-drivers install)");
  }
}

}  // namespace

void set_nvrtc_folders(std::function<std::vector<fs::path>()> list) {
  front_end_folders = std::move(list);
}

Toolchain choose_toolchain(int architecture, std::optional<Version> driver) {
  check_the_machine(architecture, driver);
  std::optional<Toolchain> through_ptx;
  std::set<fs::path> seen;
  std::string objections;
  bool has_damaged_copy = false;
  for (const fs::path& file : candidates()) {
    try {
      const Nvrtc nvrtc(file);
      if (!seen.insert(nvrtc.file()).second) continue;
      const auto [target, objection] = judge(nvrtc, architecture, driver);
      if (!objection.empty()) {
        objections += "\n  NVRTC " + nvrtc.version().text() + " " + objection + " (" +
                      text_of(nvrtc.file()) + ")";
      } else if (!target.is_ptx) {
        return {nvrtc, target};
      } else if (!through_ptx) {
        through_ptx = {nvrtc, target};
      }
    } catch (const platform::LibraryError& error) {
      // Most of the bare names are simply not installed.
      if (!file.has_parent_path()) continue;
      objections += "\n  " + text_of(file) + " cannot be loaded: " + error.what();
      has_damaged_copy = path_variable(choice_variable).empty();
    }
  }
  if (through_ptx) return *through_ptx;

  const std::string machine =
      gpu_name(architecture) + (driver ? " and a driver for CUDA " + driver->text() : "");
  throw CudaError((objections.empty()
                       ? "NVRTC, which compiles the kernels, was not found."
                       : "no installed NVRTC can compile the kernels for " + machine + ":") +
                  objections + "\n" + remedy(has_damaged_copy));
}

}  // namespace tinyenc::cuda
