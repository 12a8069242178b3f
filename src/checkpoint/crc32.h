#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace tinyenc::checkpoint {

/// zlib's CRC-32 of some bytes that follow others whose CRC-32 is `so_far`.
std::uint32_t crc32(std::span<const std::byte> bytes, std::uint32_t so_far);

}  // namespace tinyenc::checkpoint
