// Fields that take one number for all the inputs, or a list with one for each.
#pragma once

#include "config/part.h"

namespace tinyenc::encodings {

class PerInput {
 public:
  /// What a number is read as. A coordinate keeps all its digits, and a real those of float32.
  enum class Number { Integer, Real, Coordinate };

  const char* key;
  bool is_given;

  PerInput(Reader& reader, Number number, Field field);

  /// The value for input k. One that is missing or was refused is the default, or else zero.
  double operator[](int k) const { return values_[is_list_ ? k : 0]; }
  void set(std::vector<double> values);
  bool is_uniform() const;

  /// A list settles a count of inputs that is only a guess.
  Inputs settle(Inputs inputs) const;
  /// Notes an error if this is a list of another length.
  void check_length(Reader& reader, int n_inputs) const;
  /// The key of the value for input k, as a path below the object's.
  std::string path(const Reader& reader, int k) const;

  /// As the canonical form has it, where equal values become one.
  Setting<Value> setting() const;
  Value spelt(int k) const;

 private:
  Number number_;
  bool is_list_ = false;
  std::vector<double> values_;
};

}  // namespace tinyenc::encodings
