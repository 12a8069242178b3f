#include "api/checks.h"

#include <stdexcept>

namespace tinyenc {

void refuse(const char* name, const std::string& expected, const std::string& found) {
  throw std::invalid_argument(std::string(name) + ": expected " + expected + ", got " + found);
}

void check_params_count(std::uint64_t expected, std::uint64_t found) {
  if (found != expected) {
    refuse("params", std::to_string(expected) + " values", std::to_string(found));
  }
}

void check_address(const char* name, const void* data, DType dtype) {
  if (!data) refuse(name, "an array", "a null pointer");
  if (reinterpret_cast<std::uintptr_t>(data) % size_of(dtype) != 0) {
    refuse(name, "an address that is a multiple of " + std::to_string(size_of(dtype)),
           "an unaligned one");
  }
}

void check_view(const char* name, ConstView view, std::int64_t n_points, std::int64_t n_features) {
  if (view.n_points != n_points || view.n_features != n_features) {
    const auto shape = [](std::int64_t rows, std::int64_t columns) {
      return std::string("[").append(std::to_string(rows)) + ", " + std::to_string(columns) + "]";
    };
    refuse(name, "shape " + shape(n_points, n_features), shape(view.n_points, view.n_features));
  }
  if (n_points > 0 && n_features > 0) check_address(name, view.data, view.dtype);
}

void check_float32(const char* name, ConstView view, std::int64_t n_points,
                   std::int64_t n_features) {
  if (view.dtype != DType::Float32) refuse(name, "float32", name_of(view.dtype));
  check_view(name, view, n_points, n_features);
}

}  // namespace tinyenc
