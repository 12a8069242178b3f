// Checks of a call's arguments. Each throws `std::invalid_argument`, and names what was wrong.
#pragma once

#include <string>

#include "tinyenc/view.h"

namespace tinyenc {

[[noreturn]] void refuse(const char* name, const std::string& expected, const std::string& found);

void check_params_count(std::uint64_t expected, std::uint64_t found);
void check_address(const char* name, const void* data, DType dtype);
void check_view(const char* name, ConstView view, std::int64_t n_points, std::int64_t n_features);
void check_float32(const char* name, ConstView view, std::int64_t n_points,
                   std::int64_t n_features);

}  // namespace tinyenc
