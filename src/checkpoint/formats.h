// The kinds of file that a checkpoint can be, told apart by their first bytes.
#pragma once

#include <filesystem>
#include <string_view>

namespace tinyenc::checkpoint {

enum class Format { Safetensors, TorchZip, TorchPickle, Deflated, MessagePack, Json };

inline constexpr std::size_t bytes_that_tell_a_format = 256;

/// Throws `CheckpointError` if no checkpoint starts so.
Format format_of(std::string_view start);

/// Refuses a folder, and a pipe or a device, which might never end or never start.
void require_file(const std::filesystem::path& path);

}  // namespace tinyenc::checkpoint
