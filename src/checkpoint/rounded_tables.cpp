#include "checkpoint/rounded_tables.h"

#include <algorithm>
#include <cmath>

#include "api/checks.h"
#include "checkpoint/messages.h"
#include "cpu/interruption.h"

namespace tinyenc::checkpoint {
namespace {

std::uint64_t size_of(const Level& level) { return level.rows * level.n_features; }

std::uint64_t n_network_params(const Model& model) {
  return model.n_params() - model.encoding().n_params();
}

/// A copy, so that another thread cannot change the values between two looks at them.
std::vector<float> floats_in(const TensorView& params, std::uint64_t first, std::uint64_t count) {
  const std::size_t size = facts_of(params.element).size;
  const std::byte* const start = static_cast<const std::byte*>(params.data) + first * size;
  return Array{params.element, {count}, {start, start + count * size}}.floats();
}

bool is_finite(float value) { return std::isfinite(value); }

void require_finite(std::span<const float> values, const std::string& name) {
  const auto found = std::ranges::find_if_not(values, is_finite);
  if (found == values.end()) return;
  refuse(name.c_str(), "finite float32 values, since 8 bits hold no others",
         std::isnan(*found) ? "NaN" : "an infinity");
}

}  // namespace

RoundedTables::RoundedTables(const Model& model)
    : codes(model.encoding().n_params()), scales(model.levels().size()) {}

std::map<std::string, TensorView> rounded_tensors(const Model& model, const std::string& tensor) {
  return {{tensor, {Element::Float32, {n_network_params(model)}, nullptr}},
          {tensor + codes_suffix, {Element::UInt8, {model.encoding().n_params()}, nullptr}},
          {tensor + scales_suffix,
           {Element::Float32, {model.levels().size(), marks_per_scale}, nullptr}}};
}

std::map<std::string, TensorView> rounded_tensors(const Model& model, const std::string& tensor,
                                                  const TensorView& params, Owners& owners) {
  const auto network =
      std::make_shared<std::vector<float>>(floats_in(params, 0, n_network_params(model)));
  const auto tables = std::make_shared<RoundedTables>(model);
  owners.insert(owners.end(), {network, tables});
  for (std::size_t i = 0; const Level& level : model.encoding().levels()) {
    cpu::interruption_point(size_of(level));
    const std::vector<float> values =
        floats_in(params, network->size() + level.offset, size_of(level));
    require_finite(values, shown(tensor) + ", level " + std::to_string(i));
    tables->scales[i++] = round_to_codes(values, &tables->codes[level.offset]);
  }
  std::map<std::string, TensorView> tensors = rounded_tensors(model, tensor);
  tensors.at(tensor).data = network->data();
  tensors.at(tensor + codes_suffix).data = tables->codes.data();
  tensors.at(tensor + scales_suffix).data = tables->scales.data();
  return tensors;
}

void restore_tables(const Model& model, const std::string& tensor, const RoundedTables& tables,
                    float* params) {
  for (std::size_t i = 0; const Level& level : model.encoding().levels()) {
    const Scale& scale = tables.scales[i];
    if (!std::ranges::all_of(scale, is_finite) || !std::ranges::is_sorted(scale)) {
      reject(shown(tensor + scales_suffix) + ": the scale of level " + std::to_string(i) +
             " is damaged: expected finite values that never fall");
    }
    cpu::interruption_point(size_of(level));
    restore(scale, std::span(tables.codes).subspan(level.offset, size_of(level)),
            params + n_network_params(model) + level.offset);
    ++i;
  }
}

void round_in_place(std::span<float> values) {
  require_finite(values, "params");
  std::vector<std::uint8_t> codes(values.size());
  restore(round_to_codes(values, codes.data()), codes, values.data());
}

}  // namespace tinyenc::checkpoint
