// The container: named tensors and a JSON description in a safetensors file, under one CRC-32. It
// knows nothing of what the tensors mean.
#pragma once

#include <functional>
#include <memory>

#include "checkpoint/safetensors.h"

namespace tinyenc::checkpoint {

inline constexpr std::uint64_t format_version = 1;

using Shapes = std::map<std::string, std::vector<std::uint64_t>>;

/// Reads a description. Users' metadata may hold what a config may not (millions of values,
/// integers of any length, half a surrogate pair) and has to come back unchanged, so it stays text.
Value description_in(std::string_view text);

/// A file of ours, of a version that we know. Nothing in it is verified until it is read.
class Container {
 public:
  explicit Container(const std::filesystem::path& path);

  const Safetensors& tensors() const { return tensors_; }
  const Value& description() const { return description_; }

  /// Requires these tensors, and unless `allows_others` no more. Their types are not checked.
  void require(const Shapes& shapes, bool allows_others = false) const;

  /// Checks the whole file, and keeps the tensors that have a place in `into`.
  void read(const std::map<std::string, std::byte*>& into) const;
  void verify() const { read({}); }

 private:
  Safetensors tensors_;
  Value description_;
  std::uint32_t stored_checksum_ = 0;
};

/// Dense values to be written.
struct TensorView {
  Element element;
  std::vector<std::uint64_t> shape;
  const void* data;
};

/// Keeps alive the values that were computed for a file.
using Owners = std::vector<std::shared_ptr<const void>>;

/// What a file is written from.
struct Draft {
  /// The members of the description that follow its checksum and its version.
  Value members;
  std::map<std::string, TensorView> tensors;
  /// Its device and stream say where the tensors are.
  Call call = {};
  Owners owners = {};
  /// These fill a piece of host memory from a tensor that has no address, given the piece's offset.
  std::map<std::string, std::function<void(std::uint64_t, std::span<std::byte>)>> readers = {};
};

/// The bytes of the file that `write` gives. It looks at no values.
std::uint64_t file_size(const Draft& draft);

/// Fills an empty file. Another thread may change the values meanwhile: the file then has some old
/// ones and some new ones, and their checksum.
void write(const std::filesystem::path& path, const Draft& draft);

}  // namespace tinyenc::checkpoint
