// How the readers say what is wrong with a file.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace tinyenc::checkpoint {

/// Throws `CheckpointError`.
[[noreturn]] void reject(const std::string& problem);

/// Such as "1,048,576".
std::string grouped(std::uint64_t number);
/// Such as "4 x 1,024".
std::string shown(std::span<const std::uint64_t> shape);
/// Text from a file, cut short and with nothing that a terminal would obey.
std::string shown(std::string_view text);
/// The same between quotes.
std::string in_quotes(std::string_view text);

/// The bytes of the UTF-8 character that starts `text`, or 0 if that is not well formed.
std::size_t character_size(std::string_view text);
bool starts_with_control(std::string_view text);

}  // namespace tinyenc::checkpoint
