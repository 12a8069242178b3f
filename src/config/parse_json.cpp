// The only file that includes nlohmann/json, which is slow to compile.
#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "config/limits.h"
#include "config/value.h"
#include "tinyenc/config.h"

namespace tinyenc::config {
namespace {

constexpr std::size_t none = std::string_view::npos;
constexpr std::string_view spaces = " \t\r\n", separators = " \t\r\n,:";

bool is_digit(char c) { return c >= '0' && c <= '9'; }

/// Quotes the place of a problem. Lines and columns count from 1.
std::string placed(std::string_view json, std::size_t offset, const std::string& problem) {
  const std::string_view before = json.substr(0, offset);
  const std::size_t line_start = before.rfind('\n') + 1;
  const auto column =
      std::ranges::count_if(before.substr(line_start), [](char c) { return (c & 0xc0) != 0x80; });
  const std::size_t first = offset - std::min<std::size_t>(offset - line_start, 40);
  const std::size_t end = std::min(json.find_first_of("\r\n", offset), offset + 40);
  return printable("line " + std::to_string(std::ranges::count(before, '\n') + 1) + ", column " +
                   std::to_string(column + 1) + ": " + problem + ", in '" +
                   std::string(json.substr(first, end - first)) + '\'');
}

/// Whether a word is a number that the library would refuse, since no double can hold it.
bool is_not_finite(const std::string& word, const JsonRules& rules) {
  if (word == "NaN" || word == "Infinity" || word == "-Infinity") return rules.is_lenient;
  char* end = nullptr;
  return is_digit(word[word[0] == '-']) && std::isinf(std::strtod(word.c_str(), &end)) && !*end;
}

/// Rewrites what we accept and the library does not. Every token keeps its place and its length,
/// and whatever is malformed is left for the library to explain.
std::string for_the_library(std::string_view json, const JsonRules& rules) {
  static const std::string_view ends_of_a_word = " \t\r\n,:[]{}\"#/";
  std::string text(json);
  const auto is_surrogate = [&](std::size_t at, std::string_view second_digits) {
    const std::string_view escape = json.substr(std::min(at, json.size()), 4);
    return escape.size() == 4 && (escape.starts_with("\\ud") || escape.starts_with("\\uD")) &&
           second_digits.find(escape[3]) != none;
  };
  std::size_t comma_after_item = none;
  char previous = ',';
  for (std::size_t i = 0, end = 0; (i = json.find_first_not_of(spaces, end)) != none;) {
    const std::string_view rest = json.substr(i);
    const char c = json[i];
    if (rules.is_lenient && (c == '#' || rest.starts_with("//") || rest.starts_with("/*"))) {
      const bool is_block = rest.starts_with("/*");
      end = is_block ? json.find("*/", i + 2) : json.find_first_of("\r\n", i);
      if (is_block && end == none) break;
      end = is_block ? end + 2 : std::min(end, json.size());
      std::fill(&text[i], &text[end], ' ');
      continue;
    }
    if ((c == ']' || c == '}') && comma_after_item != none) text[comma_after_item] = ' ';
    const bool follows_item = std::string_view("[{,:").find(previous) == none;
    comma_after_item = rules.is_lenient && c == ',' && follows_item ? i : none;
    previous = c;
    end = i + 1;
    if (c == '"') {
      for (; end < json.size() && json[end] != '"'; end += 1 + (json[end] == '\\')) {
        // Python spells an undecodable byte of a file's name as half a surrogate pair.
        if (is_surrogate(end, "89abAB") && is_surrogate(end + 6, "cdefCDEF")) {
          end += 6;
        } else if (is_surrogate(end, "89abcdefABCDEF")) {
          text[end + 2] = 'e';  // a character for private use
        }
      }
      ++end;
    } else if (ends_of_a_word.find(c) == none) {
      end = std::min(json.find_first_of(ends_of_a_word, i), json.size());
      if (end - i >= 3 && is_not_finite(text.substr(i, end - i), rules)) {
        std::fill(&text[i], &text[end], '0');
        text[i + 1] = 'e';
      }
    }
  }
  return text;
}

/// Builds a `Value` from the library's events. Its own tree would hide a key that is given twice,
/// and how a number was spelt.
class Builder {
 public:
  Builder(std::string_view json, std::string path, const JsonRules& rules)
      : json_(json), root_path_(std::move(path)), rules_(rules) {}

  Value build() {
    if (json_.size() > max_bytes) refuse_over("more than " + std::to_string(max_bytes) + " bytes");
    // The library takes a NUL for the end, and would drop whatever follows it.
    if (const std::size_t at = json_.find('\0'); at != none) {
      refuse(placed(json_, at, "invalid JSON: a NUL character"));
    }
    text_ = for_the_library(json_, rules_);
    stream_.str(text_);
    nlohmann::json::sax_parse(stream_, this);
    return std::move(root_);
  }

  bool null() { return scalar({}); }
  bool boolean(bool value) { return scalar(value); }
  bool number_integer(std::int64_t value) { return number(double(value)); }
  bool number_unsigned(std::uint64_t value) { return number(double(value)); }
  bool number_float(double value, const std::string&) { return number(value); }
  bool string(std::string& value) { return scalar(std::move(value)); }
  bool binary(nlohmann::json::binary_t&) { return false; }
  bool start_object(std::size_t) { return open(Value::Type::Object); }
  bool start_array(std::size_t) { return open(Value::Type::Array); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool key(std::string& key) {
    const std::size_t begin = take_token(position());
    if (n_verbatim_ > 0) return true;
    if (!open_.back().keys.insert(key).second) {
      refuse(placed(json_, begin, "duplicate key: '" + key.substr(0, 60) + "' is given twice"));
    }
    open_.back().key = key;
    return true;
  }

  bool parse_error(std::size_t end, const std::string&, const std::exception& error) {
    const std::size_t at =
        std::min({text_.find_first_not_of(separators, end_), end - 1, json_.size()});
    if (rules_.is_lenient && json_.substr(at).starts_with("/*")) {
      refuse(placed(json_, at, "this comment is never closed"));
    }
    const std::string what = error.what();  // The library's own place ends with " - ".
    refuse(placed(json_, at, "invalid JSON: " + what.substr(what.find(" - ") + 3, 200)));
  }

 private:
  struct Open {
    Value value;
    std::optional<std::string> key = {};  ///< whose value is being read
    std::set<std::string> keys = {};
  };

  [[noreturn]] void refuse(std::string message) const {
    std::string path = root_path_;
    for (const Open& open : open_) {
      if (open.value.is(Value::Type::Array)) path = path_to(path, open.value.items().size());
      if (open.key) path = path_to(path, *open.key);
    }
    throw ConfigError({{Severity::Error, std::move(path), std::move(message)}});
  }

  [[noreturn]] void refuse_over(const std::string& excess) const {
    refuse(excess + ", which is the limit");
  }

  std::size_t position() { return stream_.rdbuf()->pubseekoff(0, std::ios::cur, std::ios::in); }

  /// Moves past the token that the library has just read, and gives its start.
  std::size_t take_token(std::size_t end) {
    const std::size_t begin = text_.find_first_not_of(separators, end_);
    for (std::size_t i = end_; n_verbatim_ > 0 && i < end; ++i) {
      if (i >= begin || spaces.find(json_[i]) == none) verbatim_ += json_[i];
    }
    end_ = end;
    return begin;
  }

  bool scalar(Value value) {
    take_token(position());
    return add(std::move(value));
  }

  bool number(double value) {
    // The library has looked one character past a number, unless the text ends there.
    const std::size_t begin = take_token(position() - !is_digit(text_[position() - 1]));
    const std::string spelling(json_.substr(begin, end_ - begin));
    if (text_.compare(begin, spelling.size(), spelling) == 0) return add({value, spelling});
    if (spelling == "NaN") return add({NAN, spelling});
    return add(spelling[0] == '-' ? Value(-INFINITY, "-Infinity") : Value(INFINITY, "Infinity"));
  }

  bool open(Value::Type type) {
    if (open_.size() + n_verbatim_ == rules_.max_depth) {
      refuse_over("nested more than " + std::to_string(rules_.max_depth) + " deep");
    }
    take_token(position());
    const std::string key = open_.empty() ? "" : open_.back().key.value_or("");
    if (n_verbatim_ > 0 || (rules_.is_verbatim && rules_.is_verbatim(open_.size(), key))) {
      if (n_verbatim_++ == 0) verbatim_ = type == Value::Type::Object ? '{' : '[';
    } else {
      open_.push_back({type});
    }
    return true;
  }

  bool close() {
    take_token(position());
    if (n_verbatim_ > 0) return --n_verbatim_ > 0 || add(Value::verbatim(std::move(verbatim_)));
    Value value = std::move(open_.back().value);
    open_.pop_back();
    return add(std::move(value));
  }

  bool add(Value value) {
    if (n_verbatim_ > 0) return true;
    if (++n_values_ > rules_.max_values) {
      refuse_over("more than " + std::to_string(rules_.max_values) + " values");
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

  std::string_view json_;
  std::string root_path_;
  JsonRules rules_;
  std::string text_;
  std::istringstream stream_;  ///< of `text_`, since a stream can tell where the library is
  std::size_t end_ = 0;        ///< of the last token
  Value root_;
  std::vector<Open> open_;
  std::size_t n_values_ = 0;
  std::size_t n_verbatim_ = 0;  ///< the open objects and arrays that go into `verbatim_`
  std::string verbatim_;
};

}  // namespace

Value parse_json(std::string_view json, const std::string& path, const JsonRules& rules) {
  return Builder(json, path, rules).build();
}

}  // namespace tinyenc::config
