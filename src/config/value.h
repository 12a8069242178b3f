// JSON data, light enough for every encoding to include. Unlike JSON it can hold NaN and the
// infinities, so that a field can refuse them by name.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/limits.h"

namespace tinyenc::config {

class Value {
 public:
  enum class Type { Null, Boolean, Number, String, Array, Object };

  Value(Type type = Type::Null);
  Value(bool boolean);
  Value(int integer);
  Value(std::int64_t integer);
  Value(std::uint64_t integer);
  /// Spelt with the fewest digits that read back as the same float32.
  Value(float real);
  Value(double number, std::string spelling);
  Value(const char* string);
  Value(std::string string);
  Value(const std::vector<float>& reals);
  Value(const std::vector<int>& integers);
  // Out of line, or every file that includes this one would compile the recursion again.
  Value(const Value&);
  Value(Value&&) noexcept;
  Value& operator=(const Value&);
  Value& operator=(Value&&) noexcept;
  ~Value();

  /// Spelt with the fewest digits that read back as the same float64.
  static Value exactly(double real);
  /// An object or an array that is not taken apart: it has no items, and its JSON is `text`.
  static Value verbatim(std::string text);

  bool is(Type type) const { return type_ == type; }
  /// A number, or 0 or 1 for a boolean.
  double number() const { return number_; }
  /// Empty unless this is written as an integer from 0 to 2^64 - 1.
  std::optional<std::uint64_t> whole_number() const;
  /// A string's characters, or how any other scalar is spelt.
  const std::string& text() const { return text_; }
  /// The items of an array, or the values of an object.
  const std::vector<Value>& items() const { return items_; }
  const std::vector<std::string>& keys() const { return keys_; }
  const Value* find(std::string_view key) const;
  /// The member of an object, or a null if it has none or this is no object.
  const Value& operator[](std::string_view key) const;

  Value& push(Value item);
  /// The key must be new.
  Value& add(std::string key, Value item);

  /// Counts itself and everything inside.
  std::size_t n_values() const;
  std::string json(bool has_spaces = true) const;
  /// What a message says was found: a scalar, cut short if it is long, or the kind of container.
  std::string summary() const;

 private:
  Type type_;
  double number_ = 0;
  std::string text_;
  std::vector<Value> items_;
  std::vector<std::string> keys_;
};

/// What JSON text may hold. The defaults are those of a config.
struct JsonRules {
  /// Allows what people add to JSON: comments, a comma after the last item, NaN and Infinity.
  bool is_lenient = true;
  std::size_t max_depth = config::max_depth;
  std::size_t max_values = config::max_values;
  /// Picks the objects and arrays that become `Value::verbatim`, by their key and by how many lie
  /// around them. They lose their spaces, and count as one value.
  bool (*is_verbatim)(std::size_t depth, const std::string& key) = nullptr;
};

/// Throws `ConfigError`, with paths that start at `path`.
Value parse_json(std::string_view json, const std::string& path, const JsonRules& rules = {});

std::string path_to(const std::string& path, std::string_view key);
std::string path_to(const std::string& path, std::size_t index);

/// With each control code as JSON escapes it, so that a terminal shows it and does not obey it.
std::string printable(std::string_view text);

}  // namespace tinyenc::config
