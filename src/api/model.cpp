#include "tinyenc/model.h"

#include <algorithm>
#include <cmath>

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

const Network& NetworkDescription::of(const AnyModel& model) {
  static const Network none;
  return model.network_ ? *model.network_ : none;
}

Model NetworkDescription::join(const Encoding& encoding, const Model& other) {
  Model model(encoding);
  model.network_ = other.network_;
  return model;
}

Model NetworkDescription::join(const Encoding& encoding, NetworkDescription network) {
  Model model(encoding);
  model.network_ = std::make_shared<const NetworkDescription>(std::move(network));
  return model;
}

std::int64_t AnyModel::n_input_dims() const { return encoding_->n_input_dims; }

std::int64_t AnyModel::n_output_dims() const {
  return network_ ? network_->n_outputs : encoding_->n_output_dims;
}

std::uint64_t AnyModel::n_params() const {
  return (network_ ? network_->n_params : 0) + encoding_->n_params;
}

const std::string& AnyModel::hyperparams() const {
  return network_ ? network_->canonical : encoding_->canonical;
}

const std::vector<Diagnostic>& AnyModel::warnings() const {
  return network_ ? network_->warnings : encoding_->warnings;
}

std::vector<Level> AnyModel::levels() const {
  std::vector<Level> levels;
  for_each_table(encoding_->plan, [&](const TableLeaf& leaf) {
    levels.insert(levels.end(), leaf.levels.begin(), leaf.levels.end());
  });
  for (Level& level : levels) level.offset += n_params() - encoding_->n_params;
  std::ranges::sort(levels, {}, &Level::offset);
  return levels;
}

std::optional<double> AnyModel::max_level() const { return encoding_->max_level; }

Encoding::Encoding(std::int64_t n_input_dims, std::string_view json, const ConfigOptions& options)
    : Encoding(config::build_encoding(n_input_dims, config::parse_json(json, options.path),
                                      options.alignment, options.strict, options.path)) {}

Encoding::Encoding(std::shared_ptr<const EncodingDescription> description) {
  encoding_ = std::move(description);
}

std::int64_t Encoding::alignment() const { return encoding_->alignment; }

Encoding Encoding::with_max_level(std::optional<double> ratio) const {
  if (ratio && !(std::abs(*ratio) <= 1e38)) {
    refuse("max_level", "a ratio from -1e38 to 1e38", config::Value(float(*ratio)).text());
  }
  EncodingDescription description = *encoding_;
  description.max_level = ratio;
  return EncodingDescription::wrap(std::move(description));
}

void Encoding::init_params(std::span<float> params, std::uint64_t seed,
                           std::uint64_t first_draw) const {
  check_params_count(n_params(), params.size());
  for_each_table(encoding_->plan, [&](const TableLeaf& leaf) {
    const std::uint64_t offset = leaf.levels.front().offset;
    initialise_table(params.subspan(offset, leaf.n_params()), leaf.initial_range, seed,
                     first_draw + offset);
  });
}

Model::Model(std::int64_t n_input_dims, std::int64_t n_output_dims, std::string_view json,
             bool strict)
    : Model(
          config::build_model(n_input_dims, n_output_dims, config::parse_json(json, ""), strict)) {}

const std::vector<Layer>& Model::layers() const { return NetworkDescription::of(*this).layers; }

Model Model::with_max_level(std::optional<double> ratio) const {
  return NetworkDescription::join(encoding().with_max_level(ratio), *this);
}

void Model::init_params(std::span<float> params, std::uint64_t seed) const {
  check_params_count(n_params(), params.size());
  const Network& network = NetworkDescription::of(*this);
  const std::uint64_t n_draws =
      initialise_network(network, encoding_->plan, params.first(network.n_params), seed);
  encoding().init_params(params.subspan(network.n_params), seed, n_draws);
}

}  // namespace tinyenc
