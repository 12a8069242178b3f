// A model whose tables are stored in 8 bits. Its tensor of parameters then has only the network's,
// in float32. Two more tensors have a code for each value of the tables, and each level's scale.
#pragma once

#include "checkpoint/container.h"
#include "checkpoint/rounding.h"

namespace tinyenc::checkpoint {

/// What these add to the name of the tensor of parameters.
inline constexpr const char* codes_suffix = ".codes";
inline constexpr const char* scales_suffix = ".scales";

struct RoundedTables {
  std::vector<std::uint8_t> codes;
  std::vector<Scale> scales;

  /// Makes room for those of a model.
  explicit RoundedTables(const Model& model);
};

/// The types and shapes of all three tensors, with no values.
std::map<std::string, TensorView> rounded_tensors(const Model& model, const std::string& tensor);

/// The same with the values of `params`, which are in CPU memory. `owners` keeps them alive.
std::map<std::string, TensorView> rounded_tensors(const Model& model, const std::string& tensor,
                                                  const TensorView& params, Owners& owners);

/// Fills in the tables of the flat `params`. It rejects a scale that no writer gives.
void restore_tables(const Model& model, const std::string& tensor, const RoundedTables& tables,
                    float* params);

/// Changes one level's values to those that a file would give back.
void round_in_place(std::span<float> values);

}  // namespace tinyenc::checkpoint
