// Where a level's scale is almost an integer, machines round it differently. So a file records
// each level's scale and size, and a reader follows the file.
#pragma once

#include "config/value.h"
#include "tinyenc/encoding.h"

namespace tinyenc::checkpoint {

using config::Value;

/// The member "levels" of a description.
Value describe_levels(const Encoding& encoding);

/// The encoding as the machine that saved it computed it. If that differs, `warning` says so.
Encoding with_stored_levels(const Encoding& computed, const Value& stored, std::string& warning);

}  // namespace tinyenc::checkpoint
