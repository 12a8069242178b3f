// Where a level's scale is almost an integer, machines round it differently. So a file records
// each level's scale and size, and a reader follows the file.
#pragma once

#include "checkpoint/json.h"
#include "tinyenc/encoding.h"

namespace tinyenc::checkpoint {

/// With the fewest digits that read back as the same number.
std::string spelt(double number);

/// The member "levels" of a description.
std::string describe_levels(const Encoding& encoding);

/// The encoding as the machine that saved it computed it. If that differs, `warning` says so.
Encoding with_stored_levels(const Encoding& computed, Json stored, std::string& warning);

}  // namespace tinyenc::checkpoint
