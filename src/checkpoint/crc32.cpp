#include "checkpoint/crc32.h"

#include <array>
#include <bit>
#include <cstring>

namespace tinyenc::checkpoint {
namespace {

static_assert(std::endian::native == std::endian::little, "Files hold values as memory does.");

constexpr int stride = 16;

/// `tables[k][b]` is what the byte `b` adds to the remainder when `k` more bytes follow it. So the
/// look-ups for the bytes of one stride do not wait for each other.
constexpr auto tables = [] {
  std::array<std::array<std::uint32_t, 256>, stride> all{};
  for (std::uint32_t byte = 0; byte < 256; ++byte) {
    std::uint32_t remainder = byte;
    for (auto& table : all) {
      for (int bit = 0; bit < 8; ++bit) remainder = remainder >> 1 ^ (remainder & 1) * 0xedb88320;
      table[byte] = remainder;
    }
  }
  return all;
}();

std::uint32_t terms_of(std::uint32_t word, int n_following) {
  const auto* table = &tables[n_following];
  return (table[3][word & 255] ^ table[2][word >> 8 & 255]) ^
         (table[1][word >> 16 & 255] ^ table[0][word >> 24]);
}

}  // namespace

std::uint32_t crc32(std::span<const std::byte> bytes, std::uint32_t so_far) {
  std::uint32_t remainder = ~so_far;
  for (; bytes.size() >= stride; bytes = bytes.subspan(stride)) {
    std::uint32_t words[4];
    std::memcpy(words, bytes.data(), stride);
    std::uint32_t later = terms_of(words[1], 8) ^ terms_of(words[2], 4) ^ terms_of(words[3], 0);
    // This keeps the compiler from making all sixteen terms wait for the previous remainder.
    asm("" : "+r"(later));
    remainder = later ^ terms_of(words[0] ^ remainder, 12);
  }
  for (const std::byte byte : bytes) {
    remainder = remainder >> 8 ^ tables[0][(remainder ^ std::uint32_t(byte)) & 255];
  }
  return ~remainder;
}

}  // namespace tinyenc::checkpoint
