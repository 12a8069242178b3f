// A view of JSON text. Users' metadata may hold what a config may not (millions of values, integers
// of any length, half a surrogate pair) and has to come back unchanged, so it is never converted.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace tinyenc::checkpoint {

struct JsonError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

class Json {
 public:
  /// Checks all of `text`, which must outlive the view. No value may lie inside more than
  /// `max_depth` objects and lists. Throws `JsonError`.
  static Json object_in(std::string_view text, int max_depth);

  bool is_null() const { return text_[0] == 'n'; }
  bool is_number() const { return text_[0] == '-' || (text_[0] >= '0' && text_[0] <= '9'); }
  bool is_string() const { return text_[0] == '"'; }
  bool is_list() const { return text_[0] == '['; }
  bool is_object() const { return text_[0] == '{'; }

  std::string_view text() const { return text_; }
  /// The text without the spaces between its values.
  std::string compact() const;
  /// What a message says was found.
  std::string summary() const;

  /// The characters of a string.
  std::string string() const;
  /// Empty unless this is written as an integer from 0 to 2^64 - 1.
  std::optional<std::uint64_t> whole_number() const;

  void for_each_item(const std::function<void(Json)>& visit) const;
  void for_each_member(const std::function<void(const std::string& key, Json)>& visit) const;
  /// The member of an object, or a null if it has none or this is no object.
  Json operator[](std::string_view key) const;

 private:
  friend class JsonScanner;
  explicit Json(std::string_view text) : text_(text) {}

  std::string_view text_;
};

/// A string as JSON.
std::string json_string(std::string_view text);

/// Joins members or items, each of which is JSON text already.
class JsonWriter {
 public:
  JsonWriter& add(std::string_view item);
  JsonWriter& add(std::string_view key, std::string_view value);
  JsonWriter& add(std::string_view key, std::uint64_t value);

  const std::string& inside() const { return inside_; }
  std::string object() const { return '{' + inside_ + '}'; }
  std::string list() const { return '[' + inside_ + ']'; }

 private:
  std::string inside_;
};

}  // namespace tinyenc::checkpoint
