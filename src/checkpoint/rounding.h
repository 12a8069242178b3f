// Rounds one level's values to 8 bits, and restores them.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace tinyenc::checkpoint {

inline constexpr int codes_per_mark = 17;
inline constexpr int marks_per_scale = 255 / codes_per_mark + 1;

/// The values of the codes 0, 17, 34 and so on to 255, which never fall. The codes between two
/// marks are evenly spaced. An even spacing of all would waste most of them on a few large values.
using Scale = std::array<float, marks_per_scale>;

/// Writes a code for each value, all of which must be finite, and gives the scale that suits them.
/// Values that were restored from some scale lose nothing more.
Scale round_to_codes(std::span<const float> values, std::uint8_t* codes);

void restore(const Scale& scale, std::span<const std::uint8_t> codes, float* values);

}  // namespace tinyenc::checkpoint
