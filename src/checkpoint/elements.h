// The types of stored values.
#pragma once

#include <array>

#include "tinyenc/checkpoint.h"

namespace tinyenc::checkpoint {

struct ElementFacts {
  std::string_view name;
  std::string_view code;  ///< its name in a safetensors file
  std::size_t size;
  int rank;  ///< safetensors' own writer puts tensors of a higher rank first, which aligns them all
};

/// In the order of `Element`.
inline constexpr std::array<ElementFacts, 10> elements = {{{"float16", "F16", 2, 4},
                                                           {"bfloat16", "BF16", 2, 5},
                                                           {"float32", "F32", 4, 7},
                                                           {"float64", "F64", 8, 8},
                                                           {"bool", "BOOL", 1, 0},
                                                           {"uint8", "U8", 1, 1},
                                                           {"int8", "I8", 1, 2},
                                                           {"int16", "I16", 2, 3},
                                                           {"int32", "I32", 4, 6},
                                                           {"int64", "I64", 8, 9}}};

inline const ElementFacts& facts_of(Element element) { return elements.at(std::size_t(element)); }

// `DType` is the first four of `Element`.
inline bool is_real(Element element) { return element <= Element::Float64; }
inline Element element_of(DType dtype) { return static_cast<Element>(dtype); }

inline constexpr std::size_t max_axes = 16;
/// Above any file's size, and far enough below 2^64 that sums of sizes cannot overflow.
inline constexpr std::uint64_t max_size = (std::uint64_t{1} << 48) - 1;

/// The bytes of an array. Empty if they would pass `max_size`, even without its axes of size 0.
inline std::optional<std::uint64_t> n_bytes_of(Element element,
                                               std::span<const std::uint64_t> shape) {
  std::uint64_t n_bytes = facts_of(element).size;
  bool is_empty = false;
  for (const std::uint64_t size : shape) {
    if (size > max_size / n_bytes) return std::nullopt;
    n_bytes *= size == 0 ? 1 : size;
    is_empty |= size == 0;
  }
  return is_empty ? 0 : n_bytes;
}

}  // namespace tinyenc::checkpoint
