// tinyenc's own checkpoints, which Python reads and writes with this same code.
//
// A load checks the whole file. One that is damaged, or is not ours, throws `CheckpointError`; a
// failure of the file system throws `std::filesystem::filesystem_error`. Whatever a load has to
// assume goes to the log as a warning.
//
// A save either replaces the file whole or leaves it as it was. `metadata` is a JSON object of the
// caller's own. A wrong argument throws `std::invalid_argument`.
#pragma once

#include <filesystem>
#include <map>

#include "tinyenc/trainer.h"

namespace tinyenc {

struct CheckpointError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The type of a stored array's values. Parameters have one of the first four.
enum class Element { Float16, BFloat16, Float32, Float64, Bool, UInt8, Int8, Int16, Int32, Int64 };

/// Row-major values in host memory, in the type that the file has.
struct Array {
  Element element = Element::Float32;
  std::vector<std::uint64_t> shape = {0};
  std::vector<std::byte> bytes = {};

  /// A flat copy.
  static Array of(std::span<const float> values);
  /// The values, each as the nearest float.
  std::vector<float> floats() const;
};

/// A model with its parameters. An encoding alone is a model with no layers.
struct Module {
  Model model;
  Array values = {};
  /// What was saved with this model: the metadata of its file, or in a field its own.
  std::string metadata = "{}";

  /// `values`, as a call on the CPU takes them.
  Params params() const;
};

/// Modules and other arrays, such as a bounding box, each under a name of its own.
struct Field {
  std::map<std::string, Module> modules = {};
  std::map<std::string, Array> arrays = {};
  std::string metadata = "{}";
};

/// `call.device` and `call.stream` say where the parameters are. They keep their type.
void save(const std::filesystem::path& path, const Model& model, const Params& params,
          std::string_view metadata = "{}", const Call& call = {});
void save(const std::filesystem::path& path, const Field& field);
/// Writes all that `load_trainer` needs to go on, after the work that is queued on `call.stream`.
void save(const std::filesystem::path& path, Trainer& trainer, std::string_view metadata = "{}",
          const Call& call = {});

/// Reads a file's model, or the module of a field that `key` names. Of a trainer's file, it gives
/// the inference parameters.
Module load_model(const std::filesystem::path& path, std::optional<std::string_view> key = {});
Field load_field(const std::filesystem::path& path);
/// Resumes a run on `device`. By default the network has the type that it was trained in.
Trainer load_trainer(const std::filesystem::path& path, int device = cpu_device,
                     std::optional<DType> network_dtype = {});
std::string read_metadata(const std::filesystem::path& path);

}  // namespace tinyenc
