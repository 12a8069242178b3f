#pragma once

#include <cstdint>
#include <span>

#include "core/network.h"

namespace tinyenc {

/// Fills the network's parameters as its `start` says. `plan` is that of the encoding that it
/// reads. Returns the count of random numbers that it drew.
std::uint64_t initialise_network(const Network& network, const Plan& plan, std::span<float> params,
                                 std::uint64_t seed);

/// The values that tiny-cuda-nn gives a table.
void initialise_table(std::span<float> table, InitialRange range, std::uint64_t seed,
                      std::uint64_t first_draw);

}  // namespace tinyenc
