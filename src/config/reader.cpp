#include "config/reader.h"

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "config/foreign_otypes.h"

namespace tinyenc::config {
namespace {

using Type = Value::Type;

std::string lowercase(std::string text) {
  for (char& c : text) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return text;
}

/// How many characters must be added or removed to turn one word into the other.
std::size_t edit_distance(const std::string& a, const std::string& b) {
  std::vector<std::size_t> common(b.size() + 1);
  for (const char c : a) {
    for (std::size_t j = 0, diagonal = 0; j < b.size(); ++j) {
      const std::size_t above = common[j + 1];
      common[j + 1] = c == b[j] ? diagonal + 1 : std::max(above, common[j]);
      diagonal = above;
    }
  }
  return a.size() + b.size() - 2 * common.back();
}

/// A remark that names the candidate nearest to `word`, if one is close.
std::string suggestion(const std::string& word, const std::vector<const char*>& candidates) {
  std::string remark;
  if (word.size() > 64) return remark;
  const std::string typed = lowercase(word);
  std::size_t nearest = SIZE_MAX;
  for (const std::string candidate : candidates) {
    const std::size_t distance = edit_distance(typed, lowercase(candidate));
    const std::size_t close = std::max<std::size_t>(2, (word.size() + candidate.size()) / 7);
    if (distance <= close && distance < nearest) {
      nearest = distance;
      remark = "; did you mean \"" + candidate + "\"?";
    }
  }
  return remark;
}

/// Says whose otype this is, if it is another program's.
std::string foreign_origin(const std::string& otype) {
  for (const auto& [name, origin, remedy] : foreign_otypes) {
    if (lowercase(otype) != lowercase(name)) continue;
    return Value(name).json() + " is " + origin + ", which tinyenc does not have; " + remedy;
  }
  return "";
}

bool is_within(Bounds bounds, double number) {
  const float rounded = static_cast<float>(std::clamp(number, -2.0, 2.0));
  if (bounds == Bounds::BelowOne) return number >= 0 && rounded < 1;
  if (bounds == Bounds::UpToOne) return number > 0 && rounded <= 1;
  return bounds == Bounds::None || number > 0 || (number == 0 && bounds == Bounds::NotNegative);
}

const char* describe(Bounds bounds) {
  constexpr const char* words[] = {"a finite number", "a finite number of 0 or more",
                                   "a finite number above 0", "a number of 0 or more, below 1",
                                   "a number above 0, up to 1"};
  return words[static_cast<int>(bounds)];
}

}  // namespace

std::string str(double number) {
  if (std::abs(number) < 0x1p53) return std::to_string(static_cast<std::int64_t>(number));
  char digits[32];
  std::snprintf(digits, sizeof digits, "%.0e", number);
  return digits;
}

std::vector<Diagnostic> Report::conclude(bool strict) {
  bool has_errors = false;
  for (Diagnostic& diagnostic : diagnostics) {
    if (strict) diagnostic.severity = Severity::Error;
    has_errors |= diagnostic.severity == Severity::Error;
  }
  if (has_errors) throw ConfigError(std::move(diagnostics));
  return std::move(diagnostics);
}

std::int64_t read_argument(Report& report, const char* name, const Value& value,
                           std::int64_t high) {
  Value given = Type::Object;
  Reader arguments(given.add(name, value), "", report);
  return arguments.integer({.key = name, .about = "", .low = 1, .high = high}).value;
}

Reader::Reader(const Value& object, std::string path, Report& report, Reader* parent)
    : object_(object), path_(std::move(path)), report_(report), parent_(parent) {
  if (!is_object()) expected(nullptr, "an object", object.summary());
}

Reader::~Reader() = default;

const Value* Reader::declare(const char* type, Field& field) {
  if (!field.type) field.type = type;
  fields_.push_back(field);
  const Value* given = object_.find(field.key);
  return given && field.takes_null && given->is(Type::Null) ? nullptr : given;
}

bool Reader::check_integer(const Value& value, const Field& field, const std::string& path) {
  const double number = value.number();
  int exponent;
  if (value.is(Type::Number) && number == std::floor(number) && number >= double(field.low) &&
      number <= double(field.high) &&
      (!field.is_power_of_two || std::frexp(number, &exponent) == 0.5)) {
    return true;
  }
  const std::string kind = field.is_power_of_two ? "a power of two" : "an integer";
  error_at(path, "expected " + kind + " from " + str(field.low) + " to " + str(field.high) +
                     ", got " + value.summary());
  return false;
}

Setting<std::int64_t> Reader::integer(Field field) {
  const Value* given = declare("integer", field);
  const bool is_valid = given && check_integer(*given, field, path_of(field.key));
  return {field.key, static_cast<std::int64_t>((is_valid ? *given : field.fallback).number()),
          given != nullptr};
}

std::vector<int> Reader::check_distinct(const Value& list, const Field& field, const char* thing) {
  std::vector<int> found;
  for (std::size_t i = 0; const Value& item : list.items()) {
    const std::string path = path_to(path_of(field.key), i++);
    if (!check_integer(item, field, path)) continue;
    if (std::ranges::count(found, int(item.number())) == 0) {
      found.push_back(int(item.number()));
    } else {
      error_at(path,
               std::string("expected each ") + thing + " once, got " + item.summary() + " again");
    }
  }
  return found;
}

bool Reader::check_real(const Value& value, Bounds bounds, const std::string& path) {
  const double number = value.number(), size = std::abs(number);
  const char* wanted;
  if (!value.is(Type::Number) || !std::isfinite(number) || !is_within(bounds, number)) {
    wanted = describe(bounds);
  } else if (size >= 0x1.ffffffp127 || (size > 0 && size <= 0x1p-150)) {
    wanted = "a number that float32 can hold";  // it would round to infinity or to zero
  } else {
    return true;
  }
  error_at(path, std::string("expected ") + wanted + ", got " + value.summary());
  return false;
}

Setting<float> Reader::real(Field field) {
  const Value* given = declare("real", field);
  const bool is_valid = given && check_real(*given, field.bounds, path_of(field.key));
  return {field.key, static_cast<float>((is_valid ? *given : field.fallback).number()),
          given != nullptr};
}

std::vector<float> Reader::check_reals(const Value& list, const std::string& path,
                                       std::size_t count, const char* reason) {
  const std::size_t found = list.is(Type::Array) ? list.items().size() : 0;
  if (found == 0 || (count > 0 && found != count)) {
    error_at(path, "expected a list of " + (count > 0 ? str(count) + " " : "") + "numbers" +
                       reason + ", got " +
                       (found > 0 ? "a list of " + str(found) : list.summary()));
    return {};
  }
  std::vector<float> values;
  for (std::size_t i = 0; const Value& item : list.items()) {
    if (check_real(item, Bounds::None, path_to(path, i++))) values.push_back(float(item.number()));
  }
  return values.size() == found ? values : std::vector<float>();
}

Setting<std::vector<float>> Reader::reals(Field field, std::size_t count) {
  const Value* given = declare("reals", field);
  if (!given) return {field.key, {}, false};
  return {field.key, check_reals(*given, path_of(field.key), count), true};
}

Setting<bool> Reader::boolean(Field field) {
  const Value* given = declare("boolean", field);
  const bool is_valid = given && given->is(Type::Boolean);
  if (given && !is_valid) expected(field.key, "true or false", given->summary());
  return {field.key, (is_valid ? *given : field.fallback).number() != 0, given != nullptr};
}

Setting<Picked> Reader::choice(Field field) {
  const Value* given = declare("choice", field);
  std::vector<Picked> options;
  for (int index = 0; const auto& [name, aliases] : field.choices) {
    options.push_back({index, name, name});
    for (const char* alias : aliases) options.push_back({index, name, alias});
    ++index;
  }
  const auto match = [&](const Value& value) {
    return std::find_if(options.begin(), options.end(), [&](const Picked& option) {
      return value.is(Type::String) && lowercase(value.text()) == lowercase(option.spelling);
    });
  };
  if (given) {
    if (const auto found = match(*given); found != options.end()) return {field.key, *found, true};
    std::vector<const char*> spellings;
    std::string wanted = options.size() > 1 ? "one of " : "";
    for (const Picked& option : options) {
      wanted += (spellings.empty() ? "" : ", ") + Value(option.spelling).json();
      spellings.push_back(option.spelling);
    }
    const bool is_otype = field.key == std::string_view("otype");
    if (std::string origin = is_otype ? foreign_origin(given->text()) : ""; !origin.empty()) {
      error(field.key, std::move(origin));
    } else {
      expected(field.key, wanted, given->summary() + suggestion(given->text(), spellings));
    }
  }
  const auto fallback = match(field.fallback);
  return {field.key, fallback != options.end() ? *fallback : options.front(), given != nullptr};
}

Setting<const Value*> Reader::optional(const char* type, Field field) {
  const Value* given = declare(type, field);
  return {field.key, given, given != nullptr};
}

Setting<const Value*> Reader::required(const char* type, Field field) {
  const auto setting = optional(type, std::move(field));
  if (!setting.is_given) error(setting.key, "this key is required");
  return setting;
}

Setting<Picked> Reader::read_otype(Field field) {
  const auto setting = choice(std::move(field));
  otype_ = setting.value;
  keep(setting);
  return setting;
}

Picked Reader::read_required_otype(std::vector<Choice> choices) {
  const auto otype = read_otype({.key = "otype", .about = "", .choices = std::move(choices)});
  if (!otype.is_given) error(otype.key, "this key is required");
  return otype.value;
}

void Reader::ignore(const char* key) { ignored_.push_back(key); }

std::string Reader::path_of(const char* key) const { return key ? path_to(path_, key) : path_; }

void Reader::error_at(std::string path, std::string message) {
  report_.diagnostics.push_back({Severity::Error, std::move(path), std::move(message)});
  for (Reader* reader = this; reader; reader = reader->parent_) ++reader->n_errors_;
}

void Reader::error(const char* key, std::string message) {
  error_at(path_of(key), std::move(message));
}

void Reader::warn(const char* key, std::string message) {
  report_.diagnostics.push_back({Severity::Warning, path_of(key), std::move(message)});
}

void Reader::expected(const char* key, const std::string& wanted, const std::string& found) {
  error(key, "expected " + wanted + ", got " + found);
}

void Reader::note_as_our_own(const char* key) {
  const bool is_otype = key == std::string_view("otype");
  const std::string value = is_otype ? " = " + Value(otype_.name).json() : "";
  report_.survey.keys_of_our_own.push_back(path_of(key) + value);
}

void Reader::exclude(const char* key, const char* other_key) {
  if (object_.find(key) && object_.find(other_key)) {
    expected(key, std::string("either ") + key + " or " + other_key, "both");
  }
}

void Reader::warn_of_unread_keys(const char* subject) {
  std::vector<const char*> known = ignored_;
  for (const Field& field : fields_) known.push_back(field.key);
  // The caller's own code may read the key, so this must not say that it has no effect.
  const std::string message =
      std::string("tinyenc does not read this key for ") + (subject ? subject : otype_.name);
  for (const std::string& key : object_.keys()) {
    if (std::find(known.begin(), known.end(), key) != known.end()) continue;
    report_.diagnostics.push_back(
        {Severity::Warning, path_to(path_, key), message + suggestion(key, known)});
  }
}

}  // namespace tinyenc::config
