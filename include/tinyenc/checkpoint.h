// Saving and loading tinyenc's own checkpoints. Python reads and writes them with this same code.
//
// A load checks the whole file, and throws `CheckpointError` if it is damaged or is not tinyenc's.
// Whatever a load has to assume goes to the log as a warning.
//
// A save either replaces the whole file or leaves it as it was. Its `metadata` is the text of any
// JSON object. A wrong argument throws `std::invalid_argument`.
//
// In both, a failure of the file system throws `std::filesystem::filesystem_error`.
#pragma once

#include <filesystem>
#include <map>

#include "tinyenc/trainer.h"

namespace tinyenc {

/// Thrown when a file is damaged, is not a checkpoint, or does not hold what was asked for.
struct CheckpointError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The type of a stored array's values. Parameters have one of the first four.
enum class Element { Float16, BFloat16, Float32, Float64, Bool, UInt8, Int8, Int16, Int32, Int64 };

/// An array in CPU memory. Its values are in row-major order, and keep the type that the file has.
struct Array {
  /// The type of each value.
  Element element = Element::Float32;
  /// The size of each axis.
  std::vector<std::uint64_t> shape = {0};
  /// The values themselves.
  std::vector<std::byte> bytes = {};

  /// Makes a float32 array of one axis from a copy of `values`.
  static Array of(std::span<const float> values);
  /// Returns the values, each converted to the nearest float.
  std::vector<float> floats() const;
};

/// A model with its parameters. An encoding alone is a model with no layers.
struct Module {
  /// The function, which holds no parameters itself.
  Model model;
  /// The flat parameters.
  Array values = {};
  /// The JSON object that was saved with this model. In a field, each module has its own.
  std::string metadata = "{}";

  /// Returns a view of `values` in the form that a call on the CPU takes.
  Params params() const;
};

/// Several modules and other arrays that belong together, such as the two networks of a NeRF and
/// its bounding box.
struct Field {
  /// The modules, by name.
  std::map<std::string, Module> modules = {};
  /// The other arrays, by name.
  std::map<std::string, Array> arrays = {};
  /// The JSON object that was saved with the whole field.
  std::string metadata = "{}";
};

/// Writes one model and its parameters, which keep their type. `call.device` and `call.stream` say
/// where the parameters are.
void save(const std::filesystem::path& path, const Model& model, const Params& params,
          std::string_view metadata = "{}", const Call& call = {});
/// Writes all the modules and arrays of a field into one file.
void save(const std::filesystem::path& path, const Field& field);
/// Writes all that `load_trainer` needs to resume a run, once the work that is queued on
/// `call.stream` has ended.
void save(const std::filesystem::path& path, Trainer& trainer, std::string_view metadata = "{}",
          const Call& call = {});

/// Reads a file's model, or the module of a field that `key` names. From a trainer's file, it reads
/// the parameters that `Trainer::predict` uses.
Module load_model(const std::filesystem::path& path, std::optional<std::string_view> key = {});
/// Reads all the modules and arrays of a field.
Field load_field(const std::filesystem::path& path);
/// Resumes a run on `device`. By default the network has the type that it was trained in.
Trainer load_trainer(const std::filesystem::path& path, int device = cpu_device,
                     std::optional<DType> network_dtype = {});
/// Checks the whole file, and returns the JSON object that was saved with it.
std::string read_metadata(const std::filesystem::path& path);

}  // namespace tinyenc
