// What a file of ours holds, as far as its header says: models, a field's arrays, a trainer's
// state.
#pragma once

#include "checkpoint/container.h"

namespace tinyenc::checkpoint {

inline constexpr std::string_view training_prefix = "training.";
inline constexpr std::size_t max_modules = 1024;

struct StoredModel {
  std::string name;  ///< empty outside a field
  std::string tensor;
  Model model;
  std::string metadata;
  /// To be given once the checksum holds, or damage would be taken for another machine's rounding.
  std::string warning;
  bool has_rounded_tables = false;
};

/// What a reader gets of a tensor.
struct Loaded {
  Element element;
  std::vector<std::uint64_t> shape;
};

using StateSizes = std::map<std::string, std::uint64_t>;

struct StoredTraining {
  std::string loss, optimizer;
  DType dtype = DType::Float16;
  std::vector<std::uint32_t> counters = {};
  /// The rest of the state. "params" is left out if the inference parameters are the same.
  StateSizes arrays = {};

  /// The whole config of a trainer of `model` that this state is for.
  std::string config_for(const Model& model) const;
};

struct Contents {
  bool is_field = false;
  std::vector<StoredModel> models = {};
  std::optional<StoredTraining> training = {};
  /// A model is always one flat tensor here, of float32 if the file has its tables in 8 bits.
  std::map<std::string, Loaded> tensors = {};

  /// The only model, or the one that `key` gives: its name or the end of it, with or without
  /// ".params".
  const StoredModel& choose(std::optional<std::string_view> key) const;
  void require_field() const;

  /// Checks the whole file, and keeps those of `tensors` that have a place in `into`.
  void read(const Container& container, std::map<std::string, std::byte*> into) const;
};

/// Checks the description against the sizes of the tensors, and with `for_training` a trainer's
/// state against its config. The checksum is left to `Contents::read`.
Contents contents_of(const Container& container, bool for_training);

/// The metadata of a file of any kind, once all of it has passed its checksum.
std::string verified_metadata(const Container& container);

/// Up to release 0.2.0, only a PyTorch module's entry in the metadata had `max_level`. Null if
/// none.
Value max_level_in_metadata(const Value& metadata);

/// Requires the arrays, "params" and "counters" among them, that a trainer has.
void check_state(const StateSizes& expected, const StateSizes& found);

/// Why a module or an array of a field cannot have this name; empty if it can.
std::string objection_to_name(std::string_view name);

}  // namespace tinyenc::checkpoint
