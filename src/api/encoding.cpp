#include "tinyenc/encoding.h"

#include <algorithm>
#include <cmath>

#include "api/calls.h"
#include "api/checks.h"
#include "api/initial_values.h"
#include "config/factory.h"

namespace tinyenc {
namespace {

template <class Visit>
void for_each_table(const Plan& plan, Visit visit) {
  for_each_leaf(plan, [&]<class Leaf>(const Leaf& leaf) {
    if constexpr (std::is_same_v<Leaf, TableLeaf>) visit(leaf);
  });
}

}  // namespace

Encoding::Encoding(std::int64_t n_input_dims, std::string_view json, const ConfigOptions& options)
    : description_(std::make_shared<const EncodingDescription>(
          config::describe_encoding(n_input_dims, json, options))) {}

std::int64_t Encoding::n_input_dims() const { return description_->n_input_dims; }
std::int64_t Encoding::n_output_dims() const { return description_->n_output_dims; }
std::int64_t Encoding::alignment() const { return description_->alignment; }
std::uint64_t Encoding::n_params() const { return description_->n_params; }
const std::string& Encoding::hyperparams() const { return description_->canonical; }
const std::vector<Diagnostic>& Encoding::warnings() const { return description_->warnings; }

std::vector<Level> Encoding::levels() const {
  std::vector<Level> levels;
  for_each_table(description_->plan, [&](const TableLeaf& leaf) {
    levels.insert(levels.end(), leaf.levels.begin(), leaf.levels.end());
  });
  std::ranges::sort(levels, {}, &Level::offset);
  return levels;
}

std::optional<double> Encoding::max_level() const { return description_->max_level; }

Encoding Encoding::with_max_level(std::optional<double> ratio) const {
  if (ratio && !(std::abs(*ratio) <= 1e38)) {
    refuse("max_level", "a ratio from -1e38 to 1e38", config::Value(float(*ratio)).text());
  }
  EncodingDescription description = *description_;
  description.max_level = ratio;
  return EncodingDescription::wrap(std::move(description));
}

void Encoding::init_params(std::span<float> params, std::uint64_t seed,
                           std::uint64_t first_draw) const {
  check_params_count(n_params(), params.size());
  for_each_table(description_->plan, [&](const TableLeaf& leaf) {
    const std::uint64_t offset = leaf.levels.front().offset;
    initialise_table(params.subspan(offset, leaf.n_params()), leaf.initial_range, seed,
                     first_draw + offset);
  });
}

std::size_t Encoding::workspace_size(Operation operation, std::int64_t n_points, DType input_dtype,
                                     GradientMode mode, const Call& call) const {
  return largest_workspace(*this, operation, n_points, input_dtype, mode, call);
}

void Encoding::forward(ConstView x, const Params& params, View y, const Call& call) const {
  run(*this, forward_request(x, params, y), call);
}

void Encoding::jvp(ConstView x, const Params& params, const Direction& direction, View tangent,
                   const Call& call) const {
  run(*this, jvp_request(x, params, direction, tangent), call);
}

void Encoding::backward(ConstView x, const Params& params, ConstView dy, std::optional<View> dx,
                        const Call& call) const {
  run(*this, {Operation::Backward, x, params, {}, dy, {}, dx}, call);
}

void Encoding::double_backward(ConstView x, const Params& params, ConstView dy,
                               const Direction& direction, std::optional<View> dx,
                               std::optional<View> ddy, const Call& call) const {
  run(*this, {Operation::DoubleBackward, x, params, direction, dy, ddy, dx}, call);
}

}  // namespace tinyenc
