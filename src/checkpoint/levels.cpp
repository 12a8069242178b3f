#include "checkpoint/levels.h"

#include <cmath>

#include "checkpoint/messages.h"
#include "config/survey.h"

namespace tinyenc::checkpoint {

Value describe_levels(const Encoding& encoding) {
  Value levels = Value::Type::Array;
  for (const Level& level : encoding.levels()) {
    Value stored = Value::Type::Object;
    levels.push(stored.add("scale", Value::exactly(level.scale)).add("rows", level.rows));
  }
  return levels;
}

Encoding with_stored_levels(const Encoding& computed, const Value& list, std::string& warning) {
  const std::vector<Level> own = computed.levels();
  const std::vector<Value>& stored = list.items();
  if (stored.size() != own.size()) {
    reject("the levels disagree with the config: expected " + grouped(own.size()) + ", got " +
           grouped(stored.size()));
  }

  config::Revision revision;
  std::string differing;
  for (int i = 0; i < std::ssize(own); ++i) {
    const double scale = stored[i]["scale"].number();
    if (scale == own[i].scale || !(std::abs(scale) < 1e38)) continue;
    revision.scales[i] = float(scale);
    differing += (differing.empty() ? "" : ", ") + std::to_string(i);
  }
  const Encoding encoding = differing.empty() ? computed : config::revised(computed, revision);
  if (!differing.empty()) {
    warning = std::string("the file has other scales for level") +
              (revision.scales.size() == 1 ? " " : "s ") + differing +
              " than this machine computes: a table that has the key level_scales uses the file's, "
              "and any other's agree within float32 rounding";
  }

  for (std::size_t i = 0; const Level& level : encoding.levels()) {
    // A table that takes no scales is continuous in them, and its sizes do not depend on them.
    const Value& scale = stored[i]["scale"];
    const std::uint64_t rows = *stored[i]["rows"].whole_number();
    if (rows != level.rows ||
        std::abs(scale.number() - level.scale) > 0x1p-20 * std::abs(level.scale)) {
      reject("level " + std::to_string(i) + " disagrees with the config: expected the scale " +
             Value::exactly(level.scale).text() + " and " + grouped(level.rows) + " rows, got " +
             scale.summary() + " and " + grouped(rows));
    }
    ++i;
  }
  return encoding;
}

}  // namespace tinyenc::checkpoint
