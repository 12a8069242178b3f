// The kinds of file that a checkpoint can be, told apart by their first bytes.
#pragma once

#include <filesystem>
#include <string_view>

namespace tinyenc::checkpoint {

enum class Format { Safetensors, TorchZip, TorchPickle, Deflated, MessagePack, Json };

inline constexpr std::size_t bytes_that_tell_a_format = 256;

/// Throws `CheckpointError` if no checkpoint starts so.
Format format_of(std::string_view start);

/// Throws `std::invalid_argument` if the end of a name promises another format than `suffix` does.
/// A name that promises none, such as "model" or "model.bin", suits any.
void check_suffix(const std::filesystem::path& path, std::string_view suffix);

/// Refuses a folder, and a pipe or a device, which might never end or never start.
void require_file(const std::filesystem::path& path);

}  // namespace tinyenc::checkpoint
