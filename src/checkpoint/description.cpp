#include "checkpoint/description.h"

#include <algorithm>

#include "checkpoint/messages.h"

namespace tinyenc::checkpoint {
namespace {

using Type = Value::Type;

enum class Kind { Integer, Number, String, Object };
/// Whether a member is one value, a list of them, or an object that has them under any names.
enum class Count { One, OneOrNull, List, Named };

struct Record;

struct Member {
  const char* key;
  Kind kind;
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
  return {{"crc32", Kind::String,
           "The CRC-32 of the text after this member, which is first, and of the tensors."},
          {"format_version", Kind::Integer, "The version of the file format.", Count::One,
           format_version, format_version},
          {.key = "kind",
           .kind = Kind::String,
           .about = "What the file holds, which decides its other members.",
           .choices = std::move(kinds)},
          {"metadata", Kind::Object, "The user's own, which tinyenc does not read."}};
}

Member records(const char* key, const Record& record, Count count, const char* about,
               bool is_required = true) {
  return {key, Kind::Object, about, count, 0, 0, {}, &record, is_required};
}

struct Rules {
  Record level{"StoredLevel",
               "One level of a Grid or a Permuto, as the machine that saved the file computed it.",
               {{"scale", Kind::Number, "The float32 factor on the inputs."},
                {"rows", Kind::Integer, "The rows of its table.", Count::One, 1, max_size}}};

  Record network{"StoredNetwork",
                 "A network after the encoding, whose matrices come first in the parameters.",
                 {{"config", Kind::Object, "The canonical network config."},
                  {"n_output_dims", Kind::Integer, "Its outputs, before padding to 16."}}};

  Record training{
      "StoredTraining",
      "A trainer's state. Each of its arrays is a float32 tensor whose name starts `training.`.",
      {{"loss", Kind::Object, "The canonical loss config."},
       {"optimizer", Kind::Object, "The canonical optimizer config, before decay."},
       {.key = "dtype",
        .kind = Kind::String,
        .about = "The network's on a GPU.",
        .choices = {"float16", "bfloat16", "float32"}},
       {"counters", Kind::Integer,
        "The skipped steps, then each optimizer's calls and gathered gradients.", Count::List, 0,
        0xffffffff},
       {"arrays", Kind::Integer, "The size of each array.", Count::Named, 0, max_size}}};

  Members model = {
      {"n_input_dims", Kind::Integer, "The encoding's inputs."},
      {"alignment", Kind::Integer, "Its output is padded to a multiple of this."},
      {"encoding", Kind::Object, "The canonical encoding config."},
      records("levels", level, Count::List, "Every level, in the order of the parameters."),
      records("network", network, Count::OneOrNull, "Null for an encoding alone."),
      {.key = "max_level",
       .kind = Kind::Number,
       .about = "The ratio of each table's levels that are on. With null or none, all are.",
       .count = Count::OneOrNull,
       .is_required = false},
      {.key = "table_bits",
       .kind = Kind::Integer,
       .about = "If present, the tables are in the tensors `params.codes` and `params.scales`.",
       .low = 8,
       .high = 8,
       .is_required = false}};

  Record module{"StoredModule", "A model in a field. Its parameters are the tensor `NAME.params`.",
                model + Members{{"metadata", Kind::Object, "What was saved with this module."}}};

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
          Members{{"in_channels", Kind::Integer, "The features of an input point."},
                  {"out_channels", Kind::Integer, "The features of an output point."},
                  {"config", Kind::Object, "The canonical convolution config."}}};
};

const Rules& rules() {
  static const Rules all;
  return all;
}

[[noreturn]] void expected(const std::string& path, const std::string& what, const Value& found) {
  reject(path + ": expected " + what + ", got " + found.summary());
}

void check_object(const Value& object, const Members& members, bool is_closed,
                  const std::string& path);

Value choices_of(const Member& member) {
  Value choices = Type::Array;
  for (const std::string& choice : member.choices) choices.push(choice);
  return choices;
}

void check_one(const Value& value, const Member& member, const std::string& path) {
  if (member.kind == Kind::Integer) {
    if (!value.is(Type::Number)) expected(path, "a valid integer", value);
    const std::optional<std::uint64_t> number = value.whole_number();
    if (number && *number >= member.low && *number <= member.high) return;
    const std::string range = "an integer from " + grouped(member.low) + " to ";
    expected(path, (member.low == member.high ? "" : range) + grouped(member.high), value);
  } else if (member.kind == Kind::Number) {
    if (!value.is(Type::Number)) expected(path, "a number", value);
  } else if (member.kind == Kind::String) {
    if (!value.is(Type::String)) expected(path, "a string", value);
    if (!member.choices.empty() && std::ranges::count(member.choices, value.text()) == 0) {
      expected(path, "one of " + choices_of(member).json(), value);
    }
  } else {
    if (!value.is(Type::Object)) expected(path, "an object", value);
    if (member.record) check_object(value, member.record->members, /*is_closed=*/true, path);
  }
}

void check_member(const Value& value, const Member& member, const std::string& path) {
  if (member.count == Count::List) {
    if (!value.is(Type::Array)) expected(path, "a list", value);
    for (std::size_t i = 0; const Value& item : value.items()) {
      check_one(item, member, config::path_to(path, i++));
    }
  } else if (member.count == Count::Named) {
    if (!value.is(Type::Object)) expected(path, "an object", value);
    for (std::size_t i = 0; const Value& item : value.items()) {
      check_one(item, member, path + '.' + shown(value.keys()[i++]));
    }
  } else if (member.count == Count::One || !value.is(Type::Null)) {
    check_one(value, member, path);
  }
}

void check_object(const Value& object, const Members& members, bool is_closed,
                  const std::string& path) {
  for (const std::string& key : object.keys()) {
    if (is_closed && std::ranges::none_of(members, [&](auto& known) { return known.key == key; })) {
      reject(path + '.' + shown(key) + ": this tinyenc does not know this member; a newer one may");
    }
  }
  for (const Member& member : members) {
    if (const Value* value = object.find(member.key)) {
      check_member(*value, member, path + '.' + member.key);
    } else if (member.is_required) {
      reject(path + '.' + member.key + ": this member is missing");
    }
  }
}

Value reference_to(const Record& record, Value schema = Type::Object) {
  return schema.add("$ref", std::string("#/$defs/") + record.name);
}

Value schema_of_one(const Member& member, Value schema = Type::Object) {
  if (member.record) return reference_to(*member.record, schema);
  constexpr const char* names[] = {"integer", "number", "string", "object"};
  schema.add("type", names[int(member.kind)]);
  if (member.kind == Kind::Integer) schema.add("minimum", member.low).add("maximum", member.high);
  if (!member.choices.empty()) schema.add("enum", choices_of(member));
  return schema;
}

Value schema_of(const Member& member) {
  Value schema = Value(Type::Object).add("description", member.about);
  if (member.count == Count::One) return schema_of_one(member, schema);
  const Value one = schema_of_one(member), null = Value(Type::Object).add("type", "null");
  if (member.count == Count::List) return schema.add("type", "array").add("items", one);
  if (member.count == Count::Named) {
    return schema.add("type", "object").add("additionalProperties", one);
  }
  return schema.add("anyOf", Value(Type::Array).push(one).push(null));
}

Value schema_of(const Record& record) {
  Value properties = Type::Object, required = Type::Array, schema = Type::Object;
  for (const Member& member : record.members) {
    properties.add(member.key, schema_of(member));
    if (member.is_required) required.push(member.key);
  }
  schema.add("description", record.about).add("type", "object");
  schema.add("properties", properties).add("required", required);
  return schema.add("additionalProperties", false);
}

}  // namespace

std::string kind_of(const Value& description) {
  check_object(description, common_members({}), /*is_closed=*/false, "header");
  return description["kind"].text();
}

void check_members(const Value& description, std::string_view kind) {
  const Rules& all = rules();
  const Record& record =
      kind == "encoding" ? all.encoding : (kind == "field" ? all.field : all.convolution);
  check_object(description, record.members, /*is_closed=*/true, "header");
}

std::string description_schema() {
  const Rules& all = rules();
  Value definitions = Type::Object, kinds = Type::Array;
  for (const Record* record : {&all.encoding, &all.field, &all.convolution}) {
    kinds.push(reference_to(*record));
    definitions.add(record->name, schema_of(*record));
  }
  for (const Record* record : {&all.level, &all.network, &all.training, &all.module}) {
    definitions.add(record->name, schema_of(*record));
  }
  return Value(Type::Object).add("$defs", definitions).add("anyOf", kinds).json();
}

}  // namespace tinyenc::checkpoint
