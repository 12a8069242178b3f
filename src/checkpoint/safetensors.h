// Reads safetensors files, checking every size before it is used.
#pragma once

#include <functional>

#include "checkpoint/elements.h"
#include "config/value.h"
#include "platform/files.h"

namespace tinyenc::checkpoint {

using config::Value;

inline constexpr std::uint64_t max_header_bytes = 16 << 20;
/// The depth has room for the deepest config or metadata, inside a field's description. No header
/// of tensors has as many values as this in its 16 MiB.
inline constexpr config::JsonRules header_rules{
    .is_lenient = false, .max_depth = 80, .max_values = 1 << 22};
/// The entry of safetensors' metadata that holds our description.
inline constexpr std::string_view description_key = "tinyenc";
/// Small enough to be still in the cache when it is summed.
inline constexpr std::size_t piece_bytes = 256 << 10;

struct Entry {
  std::string code;
  std::vector<std::uint64_t> shape;
  std::uint64_t begin = 0, end = 0;  ///< among the bytes that follow the header
};

/// Any safetensors file, whose table of contents has been checked against its size.
class Safetensors {
 public:
  using Visit = std::function<void(std::span<const std::byte> piece)>;

  explicit Safetensors(const std::filesystem::path& path);

  const std::map<std::string, Entry>& entries() const { return entries_; }
  /// Our description, if the file has one.
  const std::optional<std::string>& description() const { return description_; }

  /// Also checks that the tensor's bytes are as many as its shape says.
  Element element_of(const std::string& name, bool must_be_real) const;

  /// Reads a tensor's bytes piece by piece, and keeps them unless `into` is null.
  void read(const Entry& entry, std::byte* into, const Visit& visit = {}) const;

 private:
  void read_entries(const Value& header);
  void check_extents() const;
  void require_bytes(std::uint64_t expected) const;
  void read_exactly(std::uint64_t offset, std::span<std::byte> bytes) const;

  platform::File file_;
  std::uint64_t data_start_ = 0;
  std::map<std::string, Entry> entries_;
  std::optional<std::string> description_;
};

/// A JSON object of a file's header.
Value header_in(std::string_view text, const config::JsonRules& rules = header_rules);

}  // namespace tinyenc::checkpoint
