#include "config/numbers.h"

#include <algorithm>
#include <span>

namespace tinyenc::config {

Numbers::Numbers(Reader& reader, Kind kind, Field field) : key(field.key), kind_(kind) {
  const Value* given =
      reader.optional(kind == Integer ? "integer_per_input" : "real_per_input", field).value;
  is_given = given != nullptr;
  is_list = is_given && given->is(Value::Type::Array) && !given->items().empty();
  if (!is_given) values = {field.fallback.number()};
  for (const Value& value : is_list ? std::span(given->items()) : std::span(given, is_given)) {
    const std::string where = path(reader, values.size());
    const bool is_valid = kind == Integer ? reader.check_integer(value, field, where)
                                          : reader.check_real(value, field.bounds, where);
    const double found = (is_valid ? value : field.fallback).number();
    values.push_back(kind == Real ? float(found) : found);
  }
}

bool Numbers::is_uniform() const {
  return std::ranges::count(values, values.front()) == std::ssize(values);
}

void Numbers::check_length(Reader& reader, std::int64_t count, const char* thing) const {
  if (!is_list || std::ssize(values) == count) return;
  reader.expected(key, "a number or a list of " + str(count) + ", one for each " + thing,
                  "a list of " + str(values.size()));
}

std::string Numbers::path(const Reader& reader, std::size_t k) const {
  return is_list ? path_to(reader.path_of(key), k) : reader.path_of(key);
}

Value Numbers::spelt(std::size_t k) const {
  const double value = (*this)[k];
  if (kind_ == Integer) return std::int64_t(value);
  return kind_ == Real ? Value(float(value)) : Value::exactly(value);
}

Setting<Value> Numbers::setting(bool keeps_list) const {
  if (is_uniform() && !(is_list && keeps_list)) return {key, spelt(0), is_given};
  Value list = Value::Type::Array;
  for (std::size_t k = 0; k < values.size(); ++k) list.push(spelt(k));
  return {key, std::move(list), is_given};
}

}  // namespace tinyenc::config
