// A message can quote a lone surrogate, or stop in the middle of a character.
#pragma once

#include <pybind11/pybind11.h>

namespace tinyenc::bindings {

inline std::string from_python(pybind11::handle text) {
  return text.attr("encode")("utf-8", "backslashreplace").cast<std::string>();
}

inline pybind11::object to_python(std::string_view text) {
  return pybind11::bytes(text.data(), text.size()).attr("decode")("utf-8", "replace");
}

}  // namespace tinyenc::bindings
