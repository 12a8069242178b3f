#include "encodings/per_input.h"

#include <algorithm>

namespace tinyenc::encodings {

PerInput::PerInput(Reader& reader, Number number, Field field) : key(field.key), number_(number) {
  const bool is_integer = number == Number::Integer;
  const Value* given =
      reader.optional(is_integer ? "integer_per_input" : "real_per_input", field).value;
  const auto read = [&](const Value& value, const std::string& where) {
    const bool is_valid = is_integer ? reader.check_integer(value, field, where)
                                     : reader.check_real(value, field.bounds, where);
    const double found = (is_valid ? value : field.fallback).number();
    values_.push_back(number == Number::Real ? float(found) : found);
  };
  is_given = given != nullptr;
  is_list_ = is_given && given->is(Value::Type::Array) && !given->items().empty();
  if (is_list_) {
    for (const Value& item : given->items()) read(item, path(reader, int(values_.size())));
  } else if (is_given) {
    read(*given, reader.path_of(key));
  } else {
    values_ = {field.fallback.number()};
  }
}

void PerInput::set(std::vector<double> values) {
  values_ = std::move(values);
  is_list_ = true;
}

bool PerInput::is_uniform() const {
  return std::ranges::count(values_, values_.front()) == std::ssize(values_);
}

Inputs PerInput::settle(Inputs inputs) const {
  if (!inputs.is_guess || !is_list_) return inputs;
  return {std::min(int(values_.size()), max_inputs), false, inputs.needs_levels};
}

void PerInput::check_length(Reader& reader, int n_inputs) const {
  if (!is_list_ || std::ssize(values_) == n_inputs) return;
  reader.expected(key, "a number or a list of " + str(n_inputs) + ", one for each input",
                  "a list of " + str(values_.size()));
}

std::string PerInput::path(const Reader& reader, int k) const {
  return is_list_ ? path_to(reader.path_of(key), std::size_t(k)) : reader.path_of(key);
}

Value PerInput::spelt(int k) const {
  const double value = (*this)[k];
  if (number_ == Number::Integer) return std::int64_t(value);
  return number_ == Number::Real ? Value(float(value)) : Value::exactly(value);
}

Setting<Value> PerInput::setting() const {
  if (is_uniform()) return {key, spelt(0), is_given};
  Value list = Value::Type::Array;
  for (int k = 0; k < std::ssize(values_); ++k) list.push(spelt(k));
  return {key, std::move(list), is_given};
}

}  // namespace tinyenc::encodings
