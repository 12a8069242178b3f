// Fields that take one number for all of some things, or a list with one for each.
#pragma once

#include "config/reader.h"

namespace tinyenc::config {

class Numbers {
 public:
  /// What a number is read as. An exact one keeps all its digits, and a real those of float32.
  enum Kind { Integer, Real, Exact };

  const char* key;
  bool is_given, is_list;
  /// One that is missing or was refused is the default, or else zero.
  std::vector<double> values;

  /// Unless the field has a type, its list has a value for each input.
  Numbers(Reader& reader, Kind kind, Field field);

  double operator[](std::size_t k) const { return values[is_list ? k : 0]; }
  bool is_uniform() const;

  /// Notes an error if this is a list of another length.
  void check_length(Reader& reader, std::int64_t count, const char* thing = "input") const;
  /// The whole path of value k.
  std::string path(const Reader& reader, std::size_t k) const;

  /// As the canonical form has it, where equal values become one unless it `keeps_list`.
  Setting<Value> setting(bool keeps_list = false) const;
  Value spelt(std::size_t k) const;

 private:
  Kind kind_;
};

}  // namespace tinyenc::config
