#include "checkpoint/levels.h"

#include <charconv>
#include <cmath>

#include "checkpoint/messages.h"
#include "config/value.h"

namespace tinyenc::checkpoint {
namespace {

using config::Value;

struct StoredLevel {
  double scale;
  std::uint64_t rows;
};

/// Gives `level_scales` to each Grid of a canonical config that has a level with another scale.
struct Rescaling {
  std::span<const Level> computed;
  std::span<const StoredLevel> stored;
  std::size_t n_passed = 0;

  Value of(const Value& config) {
    if (config.is(Value::Type::Array)) {
      Value parts = Value::Type::Array;
      for (const Value& part : config.items()) parts.push(of(part));
      return parts;
    }
    const Value* const given = config.find("otype");
    const std::string otype = given ? given->text() : "";
    Value scales = Value::Type::Array;
    bool differs = false;
    if (otype == "Grid" || otype == "Permuto") {
      for (int i = 0; i < config.find("n_levels")->number(); ++i, ++n_passed) {
        const double scale = stored[n_passed].scale;
        scales.push({scale, spelt(scale)});
        differs |= otype == "Grid" && scale != computed[n_passed].scale;
      }
    }
    Value result = Value::Type::Object;
    for (std::size_t i = 0; i < config.keys().size(); ++i) {
      const std::string& key = config.keys()[i];
      const Value& value = config.items()[i];
      if (differs && key == "level_scales") continue;
      result.add(key, key == "base" || key == "nested" ? of(value) : value);
    }
    if (differs) result.add("level_scales", std::move(scales));
    return result;
  }
};

}  // namespace

std::string spelt(double number) {
  char digits[32];
  const std::string text(digits, std::to_chars(digits, digits + sizeof digits, number).ptr);
  return text.find_first_of(".e") == text.npos ? text + ".0" : text;
}

std::string describe_levels(const Encoding& encoding) {
  JsonWriter levels;
  for (const Level& level : encoding.levels()) {
    levels.add(JsonWriter().add("scale", spelt(level.scale)).add("rows", level.rows).object());
  }
  return levels.list();
}

Encoding with_stored_levels(const Encoding& computed, Json list, std::string& warning) {
  const std::vector<Level> own = computed.levels();
  std::vector<StoredLevel> stored;
  list.for_each_item([&](Json level) {
    const double scale = config::parse_json(level["scale"].text(), "levels").number();
    stored.push_back({scale, *level["rows"].whole_number()});
  });
  if (stored.size() != own.size()) {
    reject("the levels disagree with the config: expected " + grouped(own.size()) + ", got " +
           grouped(stored.size()));
  }

  std::string differing;
  for (std::size_t i = 0; i < own.size(); ++i) {
    if (stored[i].scale == own[i].scale) continue;
    differing += (differing.empty() ? "" : ", ") + std::to_string(i);
  }
  Encoding encoding = computed;
  if (!differing.empty()) {
    const Value config = Rescaling{own, stored}.of(config::parse_json(computed.hyperparams(), ""));
    encoding =
        Encoding(computed.n_input_dims(), config.json(), {.alignment = computed.alignment()});
    warning = std::string("the file has other scales for level") +
              (differing.find(',') == differing.npos ? " " : "s ") + differing +
              " than this machine computes: a Grid uses the file's, through level_scales, and a "
              "Permuto's agree within float32 rounding";
  }

  for (std::size_t i = 0; const Level& level : encoding.levels()) {
    // Permuto takes no scales, but its sizes do not depend on them and it is continuous in them.
    const auto [scale, rows] = stored[i];
    if (rows != level.rows || std::abs(scale - level.scale) > 0x1p-20 * std::abs(scale)) {
      reject("level " + std::to_string(i) + " disagrees with the config: expected the scale " +
             spelt(level.scale) + " and " + grouped(level.rows) + " rows, got " + spelt(scale) +
             " and " + grouped(rows));
    }
    ++i;
  }
  return encoding;
}

}  // namespace tinyenc::checkpoint
