// Reads the fields of one JSON object, and notes every problem instead of stopping at the first.
//
// A field is declared where it is read, and nowhere else. The factory describes an otype by running
// its reader on an empty config, so a reader must ask for all its fields before it gives up.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "config/survey.h"
#include "config/value.h"
#include "tinyenc/config.h"

namespace tinyenc::config {

/// One value of an enum. Letter case does not matter.
struct Choice {
  const char* name;
  std::vector<const char*> aliases = {};
};

inline constexpr std::int64_t max_u32 = 0xffffffff;

/// The values of a real, once it is rounded to float32: any, [0, inf), (0, inf), [0, 1) or (0, 1].
enum class Bounds { None, NotNegative, Positive, BelowOne, UpToOne };

struct Field {
  const char* key;
  const char* about;
  Value fallback = {};  ///< null if the field is optional, or if `about` says how it is derived
  std::int64_t low = 0, high = max_u32;  ///< of an integer
  bool is_power_of_two = false;
  Bounds bounds = Bounds::None;  ///< of a real
  std::vector<Choice> choices = {};
  bool takes_null = false;              ///< as if the key were left out
  std::vector<Field> item_fields = {};  ///< what the objects in a list have besides their own
  /// The objects that it takes. Each has its otype as its `key`, and its fields as `item_fields`.
  std::vector<Field> objects = {};
  const char* type = nullptr;  ///< filled in by the reader, if it is left out
};

/// What was read. A value that is missing or was refused is the field's default, or else zero.
template <class T>
struct Setting {
  const char* key;
  T value;
  bool is_given;
};

struct Picked {
  int index;
  const char* name;
  const char* spelling;  ///< the name or the alias that matched

  operator Value() const { return name; }
};

/// The state of one pass over a config.
struct Report {
  std::vector<Diagnostic> diagnostics;
  std::size_t n_parts = 0;
  Revision revision;
  Survey survey;

  /// The warnings. Throws `ConfigError` if there are errors, which in strict mode all are.
  std::vector<Diagnostic> conclude(bool strict);
};

class Reader {
 public:
  /// Notes an error if `object` is not one. It must outlive the reader.
  Reader(const Value& object, std::string path, Report& report, Reader* parent = nullptr);
  Reader(const Reader&) = delete;
  ~Reader();

  Setting<std::int64_t> integer(Field field);
  Setting<float> real(Field field);
  Setting<bool> boolean(Field field);
  Setting<Picked> choice(Field field);
  /// A list of `count` numbers, or with 0 of any number but none.
  Setting<std::vector<float>> reals(Field field, std::size_t count = 0);
  /// A required field that the caller reads. `type` is its name in the factory's description.
  Setting<const Value*> required(const char* type, Field field);
  /// The same for a field that may be left out.
  Setting<const Value*> optional(const char* type, Field field);
  /// Reads the field that says what the object is, and starts the canonical form with it.
  Setting<Picked> read_otype(Field field);
  /// The same for an object that has no default.
  Picked read_required_otype(std::vector<Choice> choices);
  /// Keeps a key from being reported as unread.
  void ignore(const char* key);

  /// Adds settings to the canonical form.
  template <class... T>
  void keep(const Setting<T>&... settings) {
    (canonical_.add(settings.key, settings.value), ...);
  }
  /// The same for a key that tiny-cuda-nn lacks.
  template <class T>
  void keep_as_our_own(const Setting<T>& setting) {
    keep(setting);
    note_as_our_own(setting.key);
  }
  Value& canonical() { return canonical_; }

  /// A null key means the object as a whole.
  void error(const char* key, std::string message);
  void warn(const char* key, std::string message);
  void expected(const char* key, const std::string& wanted, const std::string& found);
  /// These four serve a field that the caller reads, and take the whole path of a value in it.
  void error_at(std::string path, std::string message);
  bool check_integer(const Value& value, const Field& field, const std::string& path);
  bool check_real(const Value& value, Bounds bounds, const std::string& path);
  /// Gives the numbers, or none if any was refused. `reason` says why there must be `count`.
  std::vector<float> check_reals(const Value& list, const std::string& path, std::size_t count,
                                 const char* reason = "");
  /// Gives the items of a field's list that are in range. Each `thing` may be there only once.
  std::vector<int> check_distinct(const Value& list, const Field& field, const char* thing);
  /// Says that this model needs a key which tiny-cuda-nn lacks, and so cannot go into its files.
  void note_as_our_own(const char* key);
  /// Refuses two keys that say the same thing, if both are given.
  void exclude(const char* key, const char* other_key);
  /// Warns about each key that no field has asked for. The subject is by default the otype.
  void warn_of_unread_keys(const char* subject = nullptr);

  /// The errors so far in this object and all inside it.
  std::size_t n_errors() const { return n_errors_; }
  bool ok() const { return n_errors_ == 0; }
  const Value& object() const { return object_; }
  bool is_object() const { return object_.is(Value::Type::Object); }
  std::string path_of(const char* key) const;
  const std::vector<Field>& fields() const { return fields_; }
  Report& report() const { return report_; }
  const Picked& otype() const { return otype_; }
  /// How many encodings lie around this one.
  int nesting() const { return parent_ ? parent_->nesting() + 1 : 0; }
  Reader* parent() const { return parent_; }

 private:
  const Value* declare(const char* type, Field& field);

  const Value& object_;
  std::string path_;
  Report& report_;
  Reader* parent_;
  std::size_t n_errors_ = 0;
  Picked otype_ = {};
  std::vector<Field> fields_;
  std::vector<const char*> ignored_ = {"$schema"};
  Value canonical_ = Value::Type::Object;
};

/// Each of these reads a field and adds it to the canonical form.
inline float keep_real(Reader& reader, const char* key, float fallback, Bounds bounds,
                       const char* about) {
  const auto setting =
      reader.real({.key = key, .about = about, .fallback = fallback, .bounds = bounds});
  reader.keep(setting);
  return setting.value;
}

inline std::uint32_t keep_count(Reader& reader, const char* key, int fallback, int low,
                                const char* about) {
  const auto setting =
      reader.integer({.key = key, .about = about, .fallback = fallback, .low = low});
  reader.keep(setting);
  return static_cast<std::uint32_t>(setting.value);
}

inline bool keep_boolean(Reader& reader, const char* key, bool fallback, const char* about) {
  const auto setting = reader.boolean({.key = key, .about = about, .fallback = fallback});
  reader.keep(setting);
  return setting.value;
}

/// A count that comes beside a config, from 1 to `high`. It is 0 if it is refused.
std::int64_t read_argument(Report& report, const char* name, const Value& value, std::int64_t high);

/// A whole number for a message; past 2^53, a rounded one.
std::string str(double number);

}  // namespace tinyenc::config
