#include "checkpoint/safetensors.h"

#include <algorithm>

#include "checkpoint/formats.h"
#include "checkpoint/messages.h"
#include "cpu/interruption.h"

namespace tinyenc::checkpoint {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void reject_header(const std::string& problem) {
  reject("the header is damaged: " + problem);
}

const fs::path& checked(const fs::path& path) {
  require_file(path);
  return path;
}

Entry entry_of(const std::string& name, const Value& json) {
  const auto expected = [&](const char* key, const std::string& what, const Value& found) {
    reject_header(shown(name) + '.' + key + ": expected " + what + ", got " + found.summary());
  };
  const auto sizes = [&](const char* key, std::size_t least, std::size_t most) {
    const Value& list = json[key];
    std::vector<std::uint64_t> values;
    for (const Value& item : list.items()) {
      values.push_back(item.whole_number().value_or(max_size + 1));
      if (values.back() > max_size) expected(key, "integers below 2^48", item);
      if (values.size() > most) expected(key, "at most " + grouped(most) + " integers", list);
    }
    if (!list.is(Value::Type::Array) || values.size() < least)
      expected(key, "a list of sizes", list);
    return values;
  };
  const Value& code = json["dtype"];
  if (!code.is(Value::Type::String)) expected("dtype", "a string", code);
  const std::vector<std::uint64_t> offsets = sizes("data_offsets", 2, 2);
  return {code.text(), sizes("shape", 0, max_axes), offsets[0], offsets[1]};
}

}  // namespace

Value header_in(std::string_view text, const config::JsonRules& rules) try {
  Value header = config::parse_json(text, "", rules);
  if (!header.is(Value::Type::Object)) reject_header("expected an object, got " + header.summary());
  return header;
} catch (const ConfigError& error) {
  reject_header(shown(error.diagnostics()[0].message));
}

Safetensors::Safetensors(const fs::path& path) : file_(checked(path), platform::File::Mode::Read) {
  require_bytes(9);  // The header's length alone can look like the start of another format.
  std::string text(bytes_that_tell_a_format, '\0');
  text.resize(file_.read_at(0, std::as_writable_bytes(std::span(text))));
  if (format_of(text) != Format::Safetensors) {
    reject(
        "not a file that tinyenc saved, or a damaged one; `tinyenc convert` makes one from another "
        "program's checkpoint");
  }
  std::uint64_t header_bytes = 0;
  read_exactly(0, std::as_writable_bytes(std::span(&header_bytes, 1)));
  if (header_bytes > max_header_bytes) {
    reject("the file is damaged: expected a header of at most " + grouped(max_header_bytes) +
           " bytes, got " + grouped(header_bytes));
  }
  data_start_ = 8 + header_bytes;
  require_bytes(data_start_);
  text.resize(header_bytes);
  read_exactly(8, std::as_writable_bytes(std::span(text)));
  read_entries(header_in(text));
  check_extents();
}

void Safetensors::read_entries(const Value& header) {
  for (std::size_t i = 0; const std::string& name : header.keys()) {
    const Value& value = header.items()[i++];
    if (name != "__metadata__") {
      entries_.emplace(name, entry_of(name, value));
    } else if (const Value& own = value[description_key]; own.is(Value::Type::String)) {
      description_ = own.text();
    }
  }
}

void Safetensors::check_extents() const {
  std::vector<std::pair<std::uint64_t, std::uint64_t>> extents;
  for (const auto& [name, entry] : entries_) extents.emplace_back(entry.begin, entry.end);
  std::sort(extents.begin(), extents.end());
  std::uint64_t reached = 0;
  for (const auto& [begin, end] : extents) {
    if (begin != reached || end < begin) reject_header("its tensors overlap or leave gaps");
    reached = end;
  }
  require_bytes(data_start_ + reached);
  if (const std::uint64_t extra = file_.size() - data_start_ - reached; extra > 0) {
    reject("the file is damaged: " + grouped(extra) + " bytes follow its last tensor");
  }
}

void Safetensors::require_bytes(std::uint64_t expected) const {
  if (const std::uint64_t found = file_.size(); found < expected) {
    reject("the file is cut short: expected at least " + grouped(expected) + " bytes, got " +
           grouped(found));
  }
}

void Safetensors::read_exactly(std::uint64_t offset, std::span<std::byte> bytes) const {
  if (file_.read_at(offset, bytes) < bytes.size()) {
    reject("the file was cut short while it was being read");
  }
}

Element Safetensors::element_of(const std::string& name, bool must_be_real) const {
  const Entry& entry = entries_.at(name);
  std::string codes;
  for (std::size_t i = 0; i < elements.size() && (!must_be_real || is_real(Element(i))); ++i) {
    codes += (i > 0 ? ", " : "") + std::string(elements[i].code);
    if (elements[i].code != entry.code) continue;
    if (n_bytes_of(Element(i), entry.shape) == entry.end - entry.begin) return Element(i);
    reject_header(shown(name) + " has " + grouped(entry.end - entry.begin) +
                  " bytes, which is not " + entry.code + " of " + shown(entry.shape));
  }
  reject(shown(name) + ": expected one of " + codes + ", got " + in_quotes(entry.code));
}

void Safetensors::read(const Entry& entry, std::byte* into, const Visit& visit) const {
  const std::uint64_t size = entry.end - entry.begin;
  std::vector<std::byte> buffer(into ? 0 : std::min<std::uint64_t>(size, piece_bytes));
  for (std::uint64_t done = 0; done < size; done += piece_bytes) {
    const std::span piece(into ? into + done : buffer.data(),
                          std::min<std::uint64_t>(size - done, piece_bytes));
    cpu::interruption_point(piece.size());
    read_exactly(data_start_ + entry.begin + done, piece);
    if (visit) visit(piece);
  }
}

}  // namespace tinyenc::checkpoint
