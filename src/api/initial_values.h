#pragma once

#include <cstdint>
#include <span>

namespace tinyenc {

/// Consecutive floats in [0, 1) of PCG32(seed).
void random_floats(std::span<float> values, std::uint64_t seed, std::uint64_t first_draw);

/// The values that tiny-cuda-nn gives a table.
void initialise_table(std::span<float> table, std::uint64_t seed, std::uint64_t first_draw);

}  // namespace tinyenc
