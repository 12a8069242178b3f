// The only file that includes nlohmann/json, which is slow to compile.
#include <nlohmann/json.hpp>
#include <set>

#include "config/limits.h"
#include "config/value.h"
#include "tinyenc/config.h"

namespace tinyenc::config {
namespace {

/// Builds a `Value` from the parser's events; its own tree would hide a key that is given twice.
class Builder {
 public:
  explicit Builder(std::string path) : root_path_(std::move(path)) {}

  Value result() { return std::move(root_); }

  [[noreturn]] void refuse(std::string message) const {
    std::string path = root_path_;
    for (const Open& open : open_) {
      if (open.value.is(Value::Type::Array)) path = path_to(path, open.value.items().size());
      if (open.key) path = path_to(path, *open.key);
    }
    throw ConfigError({{Severity::Error, std::move(path), std::move(message)}});
  }

  bool null() { return add({}); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(std::int64_t value) { return add(value); }
  bool number_unsigned(std::uint64_t value) {
    return add({static_cast<double>(value), std::to_string(value)});
  }
  bool number_float(double value, const std::string& spelling) { return add({value, spelling}); }
  bool string(std::string& value) { return add(std::move(value)); }
  bool binary(nlohmann::json::binary_t&) { return false; }
  bool start_object(std::size_t) { return open(Value::Type::Object); }
  bool start_array(std::size_t) { return open(Value::Type::Array); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool key(std::string& key) {
    open_.back().key = key;
    if (!open_.back().keys.insert(key).second) refuse("this key is given twice");
    return true;
  }

  bool parse_error(std::size_t, const std::string&, const std::exception& error) {
    const std::string_view what = error.what();  // starts with "[json.exception...] "
    refuse(printable(what.substr(what.find("] ") + 2, 300)));
  }

 private:
  struct Open {
    Value value;
    std::optional<std::string> key = {};  ///< whose value is being read
    std::set<std::string> keys = {};
  };

  bool open(Value::Type type) {
    if (open_.size() == max_depth) {
      refuse("nested more than " + std::to_string(max_depth) + " deep, which is the limit");
    }
    open_.push_back({type});
    return true;
  }

  bool close() {
    Value value = std::move(open_.back().value);
    open_.pop_back();
    return add(std::move(value));
  }

  bool add(Value value) {
    if (++n_values_ > max_values) {
      refuse("more than " + std::to_string(max_values) + " values, which is the limit");
    }
    if (open_.empty()) {
      root_ = std::move(value);
    } else if (Open& parent = open_.back(); parent.key) {
      parent.value.add(*std::exchange(parent.key, std::nullopt), std::move(value));
    } else {
      parent.value.push(std::move(value));
    }
    return true;
  }

  std::string root_path_;
  Value root_;
  std::vector<Open> open_;
  std::size_t n_values_ = 0;
};

/// Blanks what people add to JSON: comments, and a comma after the last item. Every character keeps
/// its place, and whatever is malformed is left for the parser to explain.
std::string without_additions(std::string_view json) {
  std::string text(json);
  constexpr std::size_t none = std::string::npos;
  const auto blank = [&](std::size_t begin, std::size_t end) {
    for (std::size_t i = begin; i < std::min(end, text.size()); ++i) {
      if (text[i] != '\n') text[i] = ' ';
    }
  };
  std::size_t comma_after_item = none;
  char previous = ',';
  for (std::size_t i = 0; i < text.size(); ++i) {
    const std::string_view rest = json.substr(i);
    if (text[i] == '#' || (text[i] == '/' && rest.starts_with("//"))) {
      blank(i, json.find_first_of("\r\n", i));
    } else if (text[i] == '/' && rest.starts_with("/*")) {
      const std::size_t end = json.find("*/", i + 2);
      if (end == none) break;
      blank(i, end + 2);
    }
    const char c = text[i];
    if (c == ' ' || c == '\t' || c == '\r' || c == '\n') continue;
    if ((c == ']' || c == '}') && comma_after_item != none) text[comma_after_item] = ' ';
    comma_after_item = c == ',' && std::string_view("[{,:").find(previous) == none ? i : none;
    previous = c;
    while (c == '"' && ++i < text.size() && text[i] != '"') i += text[i] == '\\';
  }
  return text;
}

}  // namespace

Value parse_json(std::string_view json, const std::string& path) {
  Builder builder(path);
  if (json.size() > max_bytes) {
    builder.refuse("more than " + std::to_string(max_bytes) + " bytes, which is the limit");
  }
  // The parser takes a NUL for the end, and would drop whatever follows it.
  if (json.find('\0') != json.npos) builder.refuse("expected JSON text, got a NUL character");
  nlohmann::json::sax_parse(without_additions(json), &builder);
  return builder.result();
}

}  // namespace tinyenc::config
