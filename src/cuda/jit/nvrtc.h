// One copy of NVRTC, loaded at run time. It needs no GPU.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "cuda/version.h"
#include "platform/library.h"

namespace tinyenc::cuda {

struct Target {
  int architecture;
  bool is_ptx;  ///< for the driver to finish, when the GPU's own architecture is not the one

  std::string name() const { return (is_ptx ? "compute_" : "sm_") + std::to_string(architecture); }
};

std::vector<std::string> compile_options(const Target& target);

class Nvrtc {
 public:
  /// Throws `platform::LibraryError` for a file that is missing or is not a whole NVRTC.
  explicit Nvrtc(const std::filesystem::path& name);

  const std::filesystem::path& file() const { return file_; }
  Version version() const { return version_; }
  /// Those that it compiles for, in ascending order.
  std::vector<int> architectures() const;

  /// `source` may include the embedded files.
  std::string compile(const std::string& source, const Target& target) const;

 private:
  template <class... Values>
  int call(const std::string& function, Values... values) const;
  std::string read_output(void* program, const std::string& kind) const;

  platform::Library library_;
  std::filesystem::path file_;
  Version version_;
};

}  // namespace tinyenc::cuda
