// What the description in a checkpoint says. A released member never changes its meaning.
#pragma once

#include "checkpoint/container.h"

namespace tinyenc::checkpoint {

/// Checks the members that every kind of checkpoint has, and gives the kind.
std::string kind_of(const Value& description);

/// Checks every member of a description whose kind is "encoding", "field" or "convolution".
void check_members(const Value& description, std::string_view kind);

/// The same rules as a JSON Schema.
std::string description_schema();

}  // namespace tinyenc::checkpoint
