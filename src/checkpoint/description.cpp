#include "checkpoint/description.h"

#include <algorithm>
#include <set>

#include "checkpoint/container.h"
#include "checkpoint/messages.h"

namespace tinyenc::checkpoint {
namespace {

enum class Type { Integer, Number, String, Object };
/// Whether a member is one value, a list of them, or an object that has them under any names.
enum class Count { One, OneOrNull, List, Named };

struct Record;

struct Member {
  const char* key;
  Type type;
  const char* about;
  Count count = Count::One;
  std::uint64_t low = 1, high = (1u << 31) - 1;
  std::vector<std::string> choices = {};
  const Record* record = nullptr;  ///< with none, an object may have any members
  bool is_required = true;
};

/// An object that has only these members, since an unknown one might change what the values mean.
struct Record {
  const char* name;
  const char* about;
  std::vector<Member> members;
};

using Members = std::vector<Member>;

Members operator+(Members first, const Members& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Members common_members(std::vector<std::string> kinds) {
  return {{"crc32", Type::String,
           "The CRC-32 of the text after this member, which is first, and of the tensors."},
          {"format_version", Type::Integer, "The version of the file format.", Count::One,
           format_version, format_version},
          {.key = "kind",
           .type = Type::String,
           .about = "What the file holds, which decides its other members.",
           .choices = std::move(kinds)},
          {"metadata", Type::Object, "The user's own, which tinyenc does not read."}};
}

Member records(const char* key, const Record& record, Count count, const char* about,
               bool is_required = true) {
  return {key, Type::Object, about, count, 0, 0, {}, &record, is_required};
}

struct Rules {
  Record level{"StoredLevel",
               "One level of a Grid or a Permuto, as the machine that saved the file computed it.",
               {{"scale", Type::Number, "The float32 factor on the inputs."},
                {"rows", Type::Integer, "The rows of its table.", Count::One, 1, max_size}}};

  Record network{"StoredNetwork",
                 "A network after the encoding, whose matrices come first in the parameters.",
                 {{"config", Type::Object, "The canonical network config."},
                  {"n_output_dims", Type::Integer, "Its outputs, before padding to 16."}}};

  Record training{
      "StoredTraining",
      "A trainer's state. Each of its arrays is a float32 tensor whose name starts `training.`.",
      {{"loss", Type::Object, "The canonical loss config."},
       {"optimizer", Type::Object, "The canonical optimizer config, before decay."},
       {.key = "dtype",
        .type = Type::String,
        .about = "The network's on a GPU.",
        .choices = {"float16", "bfloat16", "float32"}},
       {"counters", Type::Integer,
        "The skipped steps, then each optimizer's calls and gathered gradients.", Count::List, 0,
        0xffffffff},
       {"arrays", Type::Integer, "The size of each array.", Count::Named, 0, max_size}}};

  Members model = {
      {"n_input_dims", Type::Integer, "The encoding's inputs."},
      {"alignment", Type::Integer, "Its output is padded to a multiple of this."},
      {"encoding", Type::Object, "The canonical encoding config."},
      records("levels", level, Count::List, "Every level, in the order of the parameters."),
      records("network", network, Count::OneOrNull, "Null for an encoding alone."),
      {.key = "max_level",
       .type = Type::Number,
       .about = "The ratio of each table's levels that are on. With null or none, all are.",
       .count = Count::OneOrNull,
       .is_required = false}};

  Record module{"StoredModule", "A model in a field. Its parameters are the tensor `NAME.params`.",
                model + Members{{"metadata", Type::Object, "What was saved with this module."}}};

  Record encoding{
      "EncodingHeader",
      "The `tinyenc` entry in the metadata of a safetensors file with one flat tensor, `params`.",
      common_members({"encoding"}) + model +
          Members{records("training", training, Count::OneOrNull, "Only in a trainer's file.",
                          /*is_required=*/false)}};

  Record field{"FieldHeader",
               "The same entry for a field. Each tensor that is no module's is one of its arrays.",
               common_members({"field"}) +
                   Members{records("modules", module, Count::Named, "Each module by its name.")}};

  Record convolution{
      "ConvolutionHeader",
      "The same entry for a continuous convolution: `kernel`, and perhaps `bias`, `dense.weight`.",
      common_members({"convolution"}) +
          Members{{"in_channels", Type::Integer, "The features of an input point."},
                  {"out_channels", Type::Integer, "The features of an output point."},
                  {"config", Type::Object, "The canonical convolution config."}}};
};

const Rules& rules() {
  static const Rules all;
  return all;
}

[[noreturn]] void expected(const std::string& path, const std::string& what, Json found) {
  reject(path + ": expected " + what + ", got " + found.summary());
}

void check_object(Json object, const Members& members, bool is_closed, const std::string& path);

JsonWriter choices_of(const Member& member) {
  JsonWriter choices;
  for (const std::string& choice : member.choices) choices.add(json_string(choice));
  return choices;
}

void check_one(Json value, const Member& member, const std::string& path) {
  if (member.type == Type::Integer) {
    if (!value.is_number()) expected(path, "a valid integer", value);
    const std::optional<std::uint64_t> number = value.whole_number();
    if (number && *number >= member.low && *number <= member.high) return;
    const std::string range = "an integer from " + grouped(member.low) + " to ";
    expected(path, (member.low == member.high ? "" : range) + grouped(member.high), value);
  } else if (member.type == Type::Number) {
    if (!value.is_number()) expected(path, "a number", value);
  } else if (member.type == Type::String) {
    if (!value.is_string()) expected(path, "a string", value);
    const auto& choices = member.choices;
    if (!choices.empty() && std::count(choices.begin(), choices.end(), value.string()) == 0) {
      expected(path, "one of " + choices_of(member).inside(), value);
    }
  } else {
    if (!value.is_object()) expected(path, "an object", value);
    if (member.record) check_object(value, member.record->members, /*is_closed=*/true, path);
  }
}

void check_member(Json value, const Member& member, const std::string& path) {
  if (member.count == Count::List) {
    if (!value.is_list()) expected(path, "a list", value);
    std::size_t i = 0;
    value.for_each_item(
        [&](Json item) { check_one(item, member, path + '[' + std::to_string(i++) + ']'); });
  } else if (member.count == Count::Named) {
    if (!value.is_object()) expected(path, "an object", value);
    std::set<std::string> names;
    value.for_each_member([&](const std::string& name, Json item) {
      if (!names.insert(name).second) reject(path + '.' + shown(name) + ": this is given twice");
      check_one(item, member, path + '.' + shown(name));
    });
  } else if (member.count == Count::One || !value.is_null()) {
    check_one(value, member, path);
  }
}

void check_object(Json object, const Members& members, bool is_closed, const std::string& path) {
  std::set<std::string> found;
  object.for_each_member([&](const std::string& key, Json value) {
    const std::string place = path + '.' + shown(key);
    for (const Member& member : members) {
      if (member.key != key) continue;
      if (!found.insert(key).second) reject(place + ": this is given twice");
      return check_member(value, member, place);
    }
    if (is_closed) reject(place + ": this tinyenc does not know this member; a newer one may");
  });
  for (const Member& member : members) {
    if (member.is_required && !found.contains(member.key)) {
      reject(path + '.' + member.key + ": this member is missing");
    }
  }
}

std::string reference_to(const Record& record) {
  return JsonWriter().add("$ref", json_string(std::string("#/$defs/") + record.name)).object();
}

std::string schema_of_one(const Member& member) {
  if (member.record) return reference_to(*member.record);
  constexpr const char* names[] = {"integer", "number", "string", "object"};
  JsonWriter schema;
  schema.add("type", json_string(names[int(member.type)]));
  if (member.type == Type::Integer) schema.add("minimum", member.low).add("maximum", member.high);
  if (!member.choices.empty()) schema.add("enum", choices_of(member).list());
  return schema.object();
}

std::string schema_of(const Member& member) {
  const std::string one = schema_of_one(member);
  JsonWriter schema;
  schema.add("description", json_string(member.about));
  if (member.count == Count::One) schema.add(one.substr(1, one.size() - 2));
  if (member.count == Count::OneOrNull) schema.add("anyOf", '[' + one + R"(,{"type":"null"}])");
  if (member.count == Count::List) schema.add(R"("type":"array")").add("items", one);
  if (member.count == Count::Named) {
    schema.add(R"("type":"object")").add("additionalProperties", one);
  }
  return schema.object();
}

std::string schema_of(const Record& record) {
  JsonWriter properties, required, schema;
  for (const Member& member : record.members) {
    properties.add(member.key, schema_of(member));
    if (member.is_required) required.add(json_string(member.key));
  }
  schema.add("description", json_string(record.about)).add(R"("type":"object")");
  schema.add("properties", properties.object()).add("required", required.list());
  return schema.add("additionalProperties", "false").object();
}

}  // namespace

std::string kind_of(Json description) {
  check_object(description, common_members({}), /*is_closed=*/false, "header");
  return description["kind"].string();
}

void check_members(Json description, std::string_view kind) {
  const Rules& all = rules();
  const Record& record =
      kind == "encoding" ? all.encoding : (kind == "field" ? all.field : all.convolution);
  check_object(description, record.members, /*is_closed=*/true, "header");
}

std::string description_schema() {
  const Rules& all = rules();
  JsonWriter definitions, kinds;
  for (const Record* record : {&all.encoding, &all.field, &all.convolution}) {
    kinds.add(reference_to(*record));
    definitions.add(record->name, schema_of(*record));
  }
  for (const Record* record : {&all.level, &all.network, &all.training, &all.module}) {
    definitions.add(record->name, schema_of(*record));
  }
  return JsonWriter().add("$defs", definitions.object()).add("anyOf", kinds.list()).object();
}

}  // namespace tinyenc::checkpoint
