#include "checkpoint/json.h"

#include <charconv>
#include <limits>

#include "checkpoint/messages.h"
#include "config/value.h"

namespace tinyenc::checkpoint {
namespace {

constexpr std::string_view escapes = "\"\\/bfnrt", escaped = "\"\\/\b\f\n\r\t";

bool is_space(char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; }

/// The value of the escape `\uXXXX` that starts `text`.
std::optional<std::uint32_t> code_unit(std::string_view text) {
  std::uint32_t unit = 0;
  if (text.size() < 6 || !text.starts_with("\\u")) return std::nullopt;
  const char* const end = text.data() + 6;
  if (std::from_chars(end - 4, end, unit, 16).ptr != end) return std::nullopt;
  return unit;
}

void append_utf8(std::string& text, std::uint32_t code) {
  const int n_more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  constexpr std::uint32_t marks[] = {0, 0xc0, 0xe0, 0xf0};
  text += char(marks[n_more] | code >> 6 * n_more);
  for (int i = n_more - 1; i >= 0; --i) text += char(0x80 | (code >> 6 * i & 0x3f));
}

}  // namespace

/// Steps over values by the grammar of RFC 8259.
class JsonScanner {
 public:
  explicit JsonScanner(std::string_view text, int max_depth = std::numeric_limits<int>::max())
      : text_(text), max_depth_(max_depth) {}

  Json value(int depth = 0) {
    if (depth > max_depth_) fail("at most " + std::to_string(max_depth_) + " levels of nesting");
    skip_spaces();
    const std::size_t begin = at_;
    if (next() == '{' || next() == '[') {
      children([](Json, Json) {}, depth);
    } else if (next() == '"') {
      skip_string();
    } else if (!take("null") && !take("true") && !take("false")) {
      skip_number();
    }
    return Json(text_.substr(begin, at_ - begin));
  }

  /// Visits the keys and values of the object that comes next. A list's items have null keys.
  template <class Visit>
  void children(const Visit& visit, int depth = 0) {
    const bool is_object = text_[at_++] == '{';
    const std::string_view end = is_object ? "}" : "]";
    if (take_token(end)) return;
    do {
      skip_spaces();
      if (is_object && next() != '"') fail("a key");
      const Json key = is_object ? value(depth) : Json("null");
      if (is_object && !take_token(":")) fail("a colon");
      visit(key, value(depth + 1));
    } while (take_token(","));
    if (!take(end)) fail("a comma or " + std::string(end));
  }

  void finish() {
    skip_spaces();
    if (at_ < text_.size()) fail("the end");
  }

 private:
  [[noreturn]] void fail(const std::string& expected) const {
    throw JsonError("expected " + expected + " at byte " + grouped(at_) + " of the JSON, got " +
                    (at_ < text_.size() ? in_quotes(text_.substr(at_, 12)) : "its end"));
  }

  char next() const { return at_ < text_.size() ? text_[at_] : '\0'; }

  bool take(std::string_view word) {
    if (next() != word[0] || !text_.substr(at_).starts_with(word)) return false;
    at_ += word.size();
    return true;
  }

  bool take_token(std::string_view token) {
    skip_spaces();
    return take(token);
  }

  void skip_spaces() {
    while (is_space(next())) ++at_;
  }

  void skip_digits(const char* expected) {
    const std::size_t begin = at_;
    while (next() >= '0' && next() <= '9') ++at_;
    if (at_ == begin) fail(expected);
  }

  void skip_number() {
    take("-");
    if (!take("0")) skip_digits("a value");
    if (take(".")) skip_digits("a digit");
    if (take("e") || take("E")) {
      if (!take("+")) take("-");
      skip_digits("a digit");
    }
  }

  void skip_string() {
    for (++at_; next() != '"';) {
      const unsigned char byte = next();
      if (byte < ' ') fail("the rest of a string");
      std::size_t size = byte < 0x80 ? 1 : character_size(text_.substr(at_));
      if (byte == '\\') {
        const bool is_short =
            at_ + 1 < text_.size() && escapes.find(text_[at_ + 1]) != escapes.npos;
        size = is_short ? 2 : code_unit(text_.substr(at_)) ? 6 : 0;
      }
      if (size == 0) fail(byte == '\\' ? "an escape" : "UTF-8");
      at_ += size;
    }
    ++at_;
  }

  std::string_view text_;
  int max_depth_;
  std::size_t at_ = 0;
};

Json Json::object_in(std::string_view text, int max_depth) {
  JsonScanner scanner(text, max_depth);
  const Json whole = scanner.value();
  scanner.finish();
  if (!whole.is_object()) throw JsonError("expected a JSON object, got " + whole.summary());
  return whole;
}

std::string Json::compact() const {
  std::string result;
  bool is_in_string = false;
  for (std::size_t i = 0; i < text_.size(); ++i) {
    if (is_in_string || !is_space(text_[i])) result += text_[i];
    is_in_string ^= text_[i] == '"';
    if (text_[i] == '\\') result += text_[++i];
  }
  return result;
}

std::string Json::summary() const {
  return is_object() ? "an object" : is_list() ? "a list" : shown(text_);
}

std::string Json::string() const {
  std::string result;
  std::string_view rest = text_.substr(1, text_.size() - 2);
  for (std::size_t plain; (plain = rest.find('\\')) != rest.npos;) {
    result += rest.substr(0, plain);
    rest.remove_prefix(plain);
    if (rest[1] != 'u') {
      result += escaped[escapes.find(rest[1])];
      rest.remove_prefix(2);
      continue;
    }
    std::uint32_t code = *code_unit(rest);
    rest.remove_prefix(6);
    if (const std::uint32_t low = code_unit(rest).value_or(0);
        code >> 10 == 54 && low >> 10 == 55) {
      code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));  // a surrogate pair
      rest.remove_prefix(6);
    }
    append_utf8(result, code >= 0xd800 && code < 0xe000 ? 0xfffd : code);
  }
  return result += rest;
}

std::optional<std::uint64_t> Json::whole_number() const {
  std::uint64_t number = 0;
  const char* const end = text_.data() + text_.size();
  const auto [stop, error] = std::from_chars(text_.data(), end, number);
  return stop == end && error == std::errc() ? std::optional(number) : std::nullopt;
}

void Json::for_each_item(const std::function<void(Json)>& visit) const {
  if (is_list()) JsonScanner(text_).children([&](Json, Json item) { visit(item); });
}

void Json::for_each_member(const std::function<void(const std::string&, Json)>& visit) const {
  if (!is_object()) return;
  JsonScanner(text_).children([&](Json key, Json value) { visit(key.string(), value); });
}

Json Json::operator[](std::string_view key) const {
  Json found("null");
  for_each_member([&](const std::string& name, Json value) {
    if (name == key) found = value;
  });
  return found;
}

std::string json_string(std::string_view text) { return config::Value(std::string(text)).json(); }

JsonWriter& JsonWriter::add(std::string_view item) {
  if (!inside_.empty()) inside_ += ',';
  inside_ += item;
  return *this;
}

JsonWriter& JsonWriter::add(std::string_view key, std::string_view value) {
  add(json_string(key) + ':').inside_ += value;
  return *this;
}

JsonWriter& JsonWriter::add(std::string_view key, std::uint64_t value) {
  return add(key, std::to_string(value));
}

}  // namespace tinyenc::checkpoint
