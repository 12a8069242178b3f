#include "checkpoint/formats.h"

#include <stdexcept>

#include "checkpoint/messages.h"
#include "platform/environment.h"

namespace tinyenc::checkpoint {

using namespace std::string_view_literals;

Format format_of(std::string_view start) {
  // A 64-bit length, and then a JSON object.
  if (start.size() > 8 && start.substr(4, 5) == "\0\0\0\0{"sv) return Format::Safetensors;
  if (start.starts_with("PK\x03\x04")) return Format::TorchZip;
  if (start.starts_with("\x80\x02\x8a\x0a\x6c\xfc\x9c\x46")) return Format::TorchPickle;
  for (const char* gzip_or_zlib : {"\x1f\x8b", "\x78\x01", "\x78\x5e", "\x78\x9c", "\x78\xda"}) {
    if (start.starts_with(gzip_or_zlib)) return Format::Deflated;
  }
  const unsigned char first = start.empty() ? 0 : start[0];
  const bool is_map_or_array = (first >= 0x81 && first <= 0x9f) || (first >= 0xdc && first <= 0xdf);
  if (is_map_or_array) return Format::MessagePack;
  // JSON may follow a byte-order mark, and be in UTF-16 or UTF-32.
  const std::size_t text = start.find_first_not_of(" \t\n\v\f\r\0\xef\xbb\xbf\xfe\xff"sv);
  if (text != start.npos && (start[text] == '{' || start[text] == '[')) return Format::Json;

  if (start.starts_with("version https://git-lfs")) {
    reject("this is a Git LFS pointer; `git lfs pull` fetches the file itself");
  }
  if (start.size() <= 8) {
    reject("the file is cut short: it has only " + grouped(start.size()) + " bytes");
  }
  reject(
      "not a checkpoint, or a damaged one: expected safetensors, MessagePack, JSON or a PyTorch "
      "file, got a file that starts with " +
      in_quotes(start.substr(0, 12)));
}

void check_suffix(const std::filesystem::path& path, std::string_view suffix) {
  // The formats that tinyenc reads or writes, and those that its users keep beside them.
  constexpr std::string_view known =
      " .safetensors .pt .pt2 .ingp .msgpack .json .jsonl .bson .cbor .yaml .yml .toml .xml"
      " .npy .npz .pkl .pickle .h5 .hdf5 .mat .nc .parquet .csv .tsv .txt .xlsx .xyz .ply .obj .stl"
      " .glb .vtk .vdb .nii .nrrd .onnx .ort .tflite .gguf .keras .engine .trt .zip .gz .tar .png"
      " .jpg .jpeg .tif .tiff .bmp .gif .webp .exr .hdr .svg .pdf .html .slang .cuh .cu .h .cpp "
      ".py ";
  std::string given = platform::text_of(path.extension());
  for (char& c : given) c = c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
  const std::string usual = given == ".pth" ? ".pt" : given == ".mpk" ? ".msgpack" : given;
  if (usual == suffix || known.find(' ' + usual + ' ') == known.npos) return;
  throw std::invalid_argument(platform::text_of(path) + ": expected a name that ends in " +
                              std::string(suffix) + ", the format that is written, got " + given);
}

void require_file(const std::filesystem::path& path) {
  std::error_code ignored;  // Opening the file will give the same error.
  const auto status = std::filesystem::status(path, ignored);
  if (!exists(status) || is_regular_file(status)) return;
  reject(is_directory(status) ? "expected a file, got a folder" : "expected a file, got a stream");
}

}  // namespace tinyenc::checkpoint
