#include "config/value.h"

#include <charconv>
#include <cmath>

namespace tinyenc::config {
namespace {

template <class Real>
std::string shortest(Real real) {
  char digits[32];
  std::string text(digits, std::to_chars(digits, digits + sizeof digits, real).ptr);
  return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
}

std::string spell(float real) {
  // Readers go through float64, and for a few floats that second rounding lands on a neighbour.
  const std::string text = shortest(real);
  const bool survives = !std::isfinite(real) || float(parse_json(text, "").number()) == real;
  return survives ? text : shortest(double{real});
}

std::string quoted(std::string_view text) {
  std::string inside;
  for (const char c : text) {
    if (c == '"' || c == '\\') inside += '\\';
    inside += c;
  }
  return '"' + printable(inside) + '"';
}

std::string abridged(std::string_view text) {
  std::size_t end = 60;
  if (text.size() <= end) return std::string(text);
  while (end > 0 && (text[end] & 0xc0) == 0x80) --end;  // not inside a UTF-8 sequence
  return std::string(text.substr(0, end)) + "...";
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  for (std::size_t i = 0; i < text.size(); ++i) {
    // U+0080 to U+009F are control codes too, and UTF-8 puts 0xc2 before each.
    const bool is_c1 = text[i] == '\xc2' && i + 1 < text.size() && (text[i + 1] & 0xe0) == 0x80;
    const unsigned char c = text[i += is_c1];
    if (is_c1 || c < ' ' || c == 0x7f) {
      result += {'\\', 'u', '0', '0', "0123456789"[c / 16], "0123456789abcdef"[c % 16]};
    } else {
      result += text[i];
    }
  }
  return result;
}

Value::Value(Type type) : type_(type), text_(type == Type::Null ? "null" : "") {}
Value::Value(bool boolean)
    : type_(Type::Boolean), number_(boolean), text_(boolean ? "true" : "false") {}
Value::Value(int integer) : Value(std::int64_t{integer}) {}
Value::Value(std::int64_t integer) : Value(static_cast<double>(integer), std::to_string(integer)) {}
Value::Value(std::uint64_t integer)
    : Value(static_cast<double>(integer), std::to_string(integer)) {}
Value::Value(float real) : Value(real, spell(real)) {}
Value::Value(double number, std::string spelling)
    : type_(Type::Number), number_(number), text_(std::move(spelling)) {}
Value::Value(const char* string) : Value(std::string(string)) {}
Value::Value(std::string string) : type_(Type::String), text_(std::move(string)) {}
Value::Value(const std::vector<float>& reals)
    : type_(Type::Array), items_(reals.begin(), reals.end()) {}
Value::Value(const std::vector<int>& integers)
    : type_(Type::Array), items_(integers.begin(), integers.end()) {}
Value::Value(const Value&) = default;
Value::Value(Value&&) noexcept = default;
Value& Value::operator=(const Value&) = default;
Value& Value::operator=(Value&&) noexcept = default;
Value::~Value() = default;

Value Value::exactly(double real) { return {real, shortest(real)}; }

Value Value::verbatim(std::string text) {
  Value value = text[0] == '{' ? Type::Object : Type::Array;
  value.text_ = std::move(text);
  return value;
}

std::optional<std::uint64_t> Value::whole_number() const {
  std::uint64_t number = 0;
  const char* const end = text_.data() + text_.size();
  const auto [stop, error] = std::from_chars(text_.data(), end, number);
  if (!is(Type::Number) || stop != end || error != std::errc()) return std::nullopt;
  return number;
}

const Value* Value::find(std::string_view key) const {
  for (std::size_t i = 0; i < keys_.size(); ++i) {
    if (keys_[i] == key) return &items_[i];
  }
  return nullptr;
}

const Value& Value::operator[](std::string_view key) const {
  static const Value null;
  const Value* const found = find(key);
  return found ? *found : null;
}

Value& Value::push(Value item) {
  items_.push_back(std::move(item));
  return *this;
}

Value& Value::add(std::string key, Value item) {
  keys_.push_back(std::move(key));
  return push(std::move(item));
}

std::size_t Value::n_values() const {
  std::size_t count = 1;
  for (const Value& item : items_) count += item.n_values();
  return count;
}

std::string Value::json(bool has_spaces) const {
  if (is(Type::String)) return quoted(text_);
  if (!text_.empty()) return text_;
  std::string inside;
  for (std::size_t i = 0; i < items_.size(); ++i) {
    if (i > 0) inside += has_spaces ? ", " : ",";
    if (is(Type::Object)) inside += quoted(keys_[i]) + (has_spaces ? ": " : ":");
    inside += items_[i].json(has_spaces);
  }
  return is(Type::Object) ? '{' + inside + '}' : '[' + inside + ']';
}

std::string Value::summary() const {
  if (is(Type::Object)) return "an object";
  if (is(Type::Array)) return items_.empty() ? "an empty list" : "a list";
  return is(Type::String) ? quoted(abridged(text_)) : abridged(text_);
}

std::string path_to(const std::string& path, std::string_view key) {
  // Quotes show up a key that is empty, or that has a stray or invisible character.
  bool is_plain = !key.empty();
  for (const char c : key) is_plain &= c > ' ' && c <= '~' && c != '.';
  return (path.empty() ? path : path + '.') + (is_plain ? abridged(key) : quoted(abridged(key)));
}

std::string path_to(const std::string& path, std::size_t index) {
  return path + '[' + std::to_string(index) + ']';
}

}  // namespace tinyenc::config
