#include "checkpoint/container.h"

#include <algorithm>
#include <charconv>

#include "api/checks.h"
#include "api/device_memory.h"
#include "checkpoint/crc32.h"
#include "checkpoint/messages.h"
#include "cpu/interruption.h"

namespace tinyenc::checkpoint {
namespace {

std::string hexadecimal(std::uint32_t checksum) {
  char digits[9];  // A leading 1, which is dropped, keeps the zeros.
  std::to_chars(digits, digits + 9, std::uint64_t{1} << 32 | checksum, 16);
  return {digits + 1, 8};
}

/// The checksum leads the description, and covers the text that follows it.
std::string checksum_member(std::uint32_t checksum) {
  return R"({"crc32":")" + hexadecimal(checksum) + "\",";
}

std::span<const std::byte> bytes_of(std::string_view text) {
  return std::as_bytes(std::span(text));
}

Value sizes_of(std::span<const std::uint64_t> shape) {
  Value sizes = Value::Type::Array;
  for (const std::uint64_t size : shape) sizes.push(size);
  return sizes;
}

/// What the checksum covers ahead of a tensor's bytes.
std::string label_of(const std::string& name, const Entry& entry) {
  const std::string sizes = sizes_of(entry.shape).json(/*has_spaces=*/false);
  return '\n' + name + ' ' + entry.code + ' ' + sizes.substr(1, sizes.size() - 2) + '\n';
}

Value description_of(const Safetensors& tensors) {
  if (tensors.description()) return description_in(*tensors.description());
  reject("not a file that tinyenc saved: it has no description");
}

using Layout = std::vector<std::pair<std::string, Entry>>;

/// The tensors in the order of their bytes.
Layout layout_of(const std::map<std::string, TensorView>& tensors) {
  std::multimap<int, std::string> by_rank;
  for (const auto& [name, tensor] : tensors) by_rank.emplace(-facts_of(tensor.element).rank, name);
  Layout layout;
  std::uint64_t end = 0;
  for (const auto& [rank, name] : by_rank) {
    const auto& [element, shape, data] = tensors.at(name);
    const std::optional<std::uint64_t> n_bytes = n_bytes_of(element, shape);
    if (!n_bytes || shape.size() > max_axes) {
      refuse(shown(name).c_str(), "at most 16 axes and 2^48 bytes", shown(shape));
    }
    const std::uint64_t begin = std::exchange(end, end + *n_bytes);
    layout.push_back({name, {std::string(facts_of(element).code), shape, begin, end}});
  }
  return layout;
}

/// One entry of the metadata holds everything, so that equal checkpoints have equal bytes even
/// after a tool that writes the entries in any order.
std::string header_of(const std::string& description, const Layout& layout) {
  Value header = Value::Type::Object;
  header.add("__metadata__",
             Value(Value::Type::Object).add(std::string(description_key), description));
  for (const auto& [name, entry] : layout) {
    Value facts = Value::Type::Object;
    facts.add("dtype", entry.code).add("shape", sizes_of(entry.shape));
    header.add(name, facts.add("data_offsets", sizes_of(std::array{entry.begin, entry.end})));
  }
  std::string text = header.json(/*has_spaces=*/false);
  text.resize((text.size() + 7) / 8 * 8, ' ');
  return text;
}

/// The description after its checksum.
std::string summed_text(const Draft& draft) {
  return R"("format_version":)" + std::to_string(format_version) + ',' +
         draft.members.json(/*has_spaces=*/false).substr(1);
}

}  // namespace

Value description_in(std::string_view text) {
  config::JsonRules rules = header_rules;
  // At the depth 2 lie the modules of a field, which may have any name.
  rules.is_verbatim = [](std::size_t depth, const std::string& key) {
    return key == "metadata" && depth != 2;
  };
  return header_in(text, rules);
}

Container::Container(const std::filesystem::path& path)
    : tensors_(path), description_(description_of(tensors_)) {
  const std::uint64_t version = description_["format_version"].whole_number().value_or(0);
  if (version > format_version) {
    reject("the file has the newer format version " + std::to_string(version) +
           ", and this tinyenc reads up to " + std::to_string(format_version) +
           "; upgrade tinyenc");
  }
  const std::string& text = *tensors_.description();
  if (text.size() > 18) std::from_chars(&text[10], &text[18], stored_checksum_, 16);
  if (!text.starts_with(checksum_member(stored_checksum_))) {
    reject("the header is damaged: it does not start with its checksum");
  }
}

void Container::require(const Shapes& shapes, bool allows_others) const {
  const auto disagree = [](const std::string& expected, const std::string& found) {
    reject("the sizes disagree with the config: expected " + expected + ", got " + found);
  };
  const auto& entries = tensors_.entries();
  for (const auto& [name, shape] : shapes) {
    const auto found = entries.find(name);
    const std::string of = shown(name) + " of ";
    if (found == entries.end()) disagree(of + shown(shape), "none");
    if (found->second.shape != shape) disagree(of + shown(shape), of + shown(found->second.shape));
  }
  for (const auto& [name, entry] : entries) {
    if (!shapes.contains(name) && !allows_others) disagree("no " + shown(name), shown(entry.shape));
  }
}

void Container::read(const std::map<std::string, std::byte*>& into) const {
  const std::string_view text = *tensors_.description();
  std::uint32_t checksum = crc32(bytes_of(text.substr(checksum_member(0).size())), 0);
  for (const auto& [name, entry] : tensors_.entries()) {
    checksum = crc32(bytes_of(label_of(name, entry)), checksum);
    tensors_.read(entry, into.contains(name) ? into.at(name) : nullptr,
                  [&](std::span<const std::byte> piece) { checksum = crc32(piece, checksum); });
  }
  if (checksum != stored_checksum_) {
    reject("the file is damaged: expected the CRC-32 " + hexadecimal(stored_checksum_) + ", got " +
           hexadecimal(checksum));
  }
}

std::uint64_t file_size(const Draft& draft) {
  const Layout layout = layout_of(draft.tensors);
  return 8 + header_of(checksum_member(0) + summed_text(draft), layout).size() +
         (layout.empty() ? 0 : layout.back().second.end);
}

void write(const std::filesystem::path& path, const Draft& draft) {
  const std::string text = summed_text(draft);
  const Layout layout = layout_of(draft.tensors);
  const std::uint64_t header_bytes = header_of(checksum_member(0) + text, layout).size();
  if (header_bytes > max_header_bytes) {
    refuse("metadata", "a header of at most " + grouped(max_header_bytes) + " bytes",
           grouped(header_bytes));
  }

  platform::File file(path, platform::File::Mode::Update);
  std::uint32_t checksum = crc32(bytes_of(text), 0);
  // The caller's memory is read only once, into here, so what is summed is what is written.
  std::vector<std::byte> buffer(piece_bytes);
  for (const auto& [name, entry] : std::map(layout.begin(), layout.end())) {
    checksum = crc32(bytes_of(label_of(name, entry)), checksum);
    const auto* values = static_cast<const std::byte*>(draft.tensors.at(name).data);
    const auto reader = draft.readers.find(name);
    const bool has_reader = reader != draft.readers.end();
    if (!values && !has_reader && entry.end > entry.begin)
      refuse(shown(name).c_str(), "values", "a null pointer");
    for (std::uint64_t at = entry.begin; at < entry.end; at += piece_bytes) {
      const std::span piece(buffer.data(), std::min<std::uint64_t>(entry.end - at, piece_bytes));
      cpu::interruption_point(piece.size());
      if (has_reader) {
        reader->second(at - entry.begin, piece);
      } else {
        copy_bytes(piece.data(), values + (at - entry.begin), piece.size(), draft.call);
        wait_for(draft.call);
      }
      checksum = crc32(piece, checksum);
      file.write_at(8 + header_bytes + at, piece);
    }
  }
  file.write_at(0, std::as_bytes(std::span(&header_bytes, 1)));
  file.write_at(8, bytes_of(header_of(checksum_member(checksum) + text, layout)));
}

}  // namespace tinyenc::checkpoint
