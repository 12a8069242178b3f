#include "checkpoint/messages.h"

#include "tinyenc/checkpoint.h"

namespace tinyenc::checkpoint {

void reject(const std::string& problem) { throw CheckpointError(problem); }

std::string grouped(std::uint64_t number) {
  std::string digits = std::to_string(number);
  for (int i = int(digits.size()) - 3; i > 0; i -= 3) digits.insert(i, 1, ',');
  return digits;
}

std::string shown(std::span<const std::uint64_t> shape) {
  std::string text;
  for (const std::uint64_t size : shape) text += (text.empty() ? "" : " x ") + grouped(size);
  return text.empty() ? "one value" : text;
}

std::string shown(std::string_view text) {
  constexpr std::size_t max_size = 200;
  std::string result;
  while (!text.empty() && result.size() < max_size) {
    const std::size_t size = starts_with_control(text) ? 0 : character_size(text);
    if (size == 0) {
      const unsigned char byte = text[0];
      result += {'\\', 'x', "0123456789abcdef"[byte / 16], "0123456789abcdef"[byte % 16]};
    }
    result += text.substr(0, size);
    text.remove_prefix(size == 0 ? 1 : size);
  }
  return text.empty() ? result : result + "...";
}

std::string in_quotes(std::string_view text) { return '\'' + shown(text) + '\''; }

std::size_t character_size(std::string_view text) {
  const unsigned char first = text[0];
  if (first < 0x80) return 1;
  const std::size_t size = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : 2;
  if (first < 0xc0 || first > 0xf4 || size > text.size()) return 0;
  std::uint32_t code = first & (0x7f >> size);
  for (const char next : text.substr(1, size - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  constexpr std::uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xd800 && code < 0xe000;
  return code >= least[size] && code <= 0x10ffff && !is_surrogate ? size : 0;
}

bool starts_with_control(std::string_view text) {
  const unsigned char first = text[0], second = text.size() > 1 ? text[1] : 0;
  return first < 0x20 || first == 0x7f || (first == 0xc2 && second < 0xa0);
}

}  // namespace tinyenc::checkpoint
