#include "cuda/jit/kernel_cache.h"

#include <chrono>
#include <fstream>
#include <optional>
#include <sstream>

#include "core/log.h"
#include "cuda/jit/embedded.h"
#include "files/replacement.h"
#include "platform/environment.h"

namespace tinyenc::cuda {
namespace {

namespace fs = std::filesystem;

/// FNV-1a, which stays the same between builds as std::hash need not.
std::uint64_t hash(std::string_view bytes, std::uint64_t state = 0xcbf29ce484222325) {
  for (const unsigned char byte : bytes) state = (state ^ byte) * 0x100000001b3;
  return state;
}

std::uint64_t key_of(const std::string& source, const Toolchain& toolchain) {
  static const std::uint64_t headers = [] {
    std::uint64_t state = hash("");
    for (const EmbeddedFile& file : embedded_files()) state = hash(file.text, state);
    return state;
  }();
  std::uint64_t state = hash(source, hash(toolchain.nvrtc.version().text(), headers));
  for (const std::string& option : compile_options(toolchain.target)) state = hash(option, state);
  return state;
}

// An entry is a line with the checksum, then the code. The driver trusts the code that it is given.
std::optional<std::string> read_entry(const fs::path& path, std::uint64_t key) {
  std::ifstream file(path, std::ios::binary);
  std::string checksum;
  std::ostringstream image;
  std::getline(file, checksum);
  image << file.rdbuf();
  if (checksum != std::to_string(hash(image.str(), key))) return std::nullopt;
  return image.str();
}

bool write_entry(const fs::path& path, std::uint64_t key, const std::string& image) {
  try {
    fs::create_directories(path.parent_path());
    files::Replacement replacement({path});
    std::ofstream file(replacement.temporary(), std::ios::binary);
    file << std::to_string(hash(image, key)) << '\n' << image;
    file.close();
    if (file) replacement.commit();
    return bool(file);
  } catch (const fs::filesystem_error&) {
    return false;
  }
}

}  // namespace

fs::path cache_directory() {
  const fs::path chosen = platform::path_variable("TINYENC_CACHE_DIR");
  if (!chosen.empty()) return chosen;
  const fs::path cache = platform::user_cache_folder();
  return cache.empty() ? cache : cache / "tinyenc";
}

std::string compile_cached(const std::string& name, const std::string& source,
                           const Toolchain& toolchain) {
  const Target& target = toolchain.target;
  const std::uint64_t key = key_of(source, toolchain);
  const fs::path directory = cache_directory();
  const fs::path path = directory / (name + "-" + target.name() + "-" + std::to_string(key));
  if (auto image = directory.empty() ? std::nullopt : read_entry(path, key)) {
    log(Severity::Debug, "read " + name + " from " + platform::text_of(path));
    return *image;
  }

  const auto start = std::chrono::steady_clock::now();
  const std::string image = toolchain.nvrtc.compile(source, target);
  const auto time = (std::chrono::steady_clock::now() - start) / std::chrono::milliseconds(1);
  log(Severity::Info,
      "compiled " + name + " for " + target.name() + " in " + std::to_string(time) + " ms");
  if (directory.empty() || !write_entry(path, key, image)) {
    log(Severity::Info, "the kernel cache '" + platform::text_of(directory) +
                            "' cannot be written; TINYENC_CACHE_DIR names another folder");
  }
  return image;
}

}  // namespace tinyenc::cuda
