// Bounds far above real use, which keep a runaway config from taking the stack or the memory.
#pragma once

#include <cstddef>

namespace tinyenc::config {

inline constexpr std::size_t max_bytes = 16 << 20;
inline constexpr std::size_t max_values = 250'000;
/// Objects and arrays within each other.
inline constexpr std::size_t max_depth = 64;
/// Encodings within each other.
inline constexpr int max_nesting = 16;
/// The parts of all the Composites of a config together.
inline constexpr std::size_t max_parts = 1024;
inline constexpr int max_inputs = 1024;
inline constexpr int max_alignment = 1 << 16;

}  // namespace tinyenc::config
