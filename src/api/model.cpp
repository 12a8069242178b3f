#include "tinyenc/model.h"

#include "api/calls.h"
#include "api/initial_values.h"
#include "config/model.h"

namespace tinyenc {

Model::Model(std::int64_t n_input_dims, std::int64_t n_output_dims, std::string_view json,
             bool strict)
    : Model(ModelDescription::wrap(config::describe_model(n_input_dims, n_output_dims,
                                                          config::parse_json(json, ""), strict))) {}

Model::Model(Encoding encoding)
    : Model(ModelDescription::wrap({encoding, {}, encoding.hyperparams(), encoding.warnings()})) {}

std::int64_t Model::n_input_dims() const { return encoding().n_input_dims(); }
std::int64_t Model::n_output_dims() const { return Callee(*this).n_output_dims(); }
std::uint64_t Model::n_params() const { return Callee(*this).n_params(); }
const std::string& Model::hyperparams() const { return description_->canonical; }
const std::vector<Diagnostic>& Model::warnings() const { return description_->warnings; }
const Encoding& Model::encoding() const { return description_->encoding; }
const std::vector<Layer>& Model::layers() const { return description_->network.layers; }

std::vector<Level> Model::levels() const {
  std::vector<Level> levels = encoding().levels();
  for (Level& level : levels) level.offset += description_->network.n_params;
  return levels;
}

std::optional<double> Model::max_level() const { return encoding().max_level(); }

Model Model::with_max_level(std::optional<double> ratio) const {
  ModelDescription description = *description_;
  description.encoding = encoding().with_max_level(ratio);
  return ModelDescription::wrap(std::move(description));
}

void Model::init_params(std::span<float> params, std::uint64_t seed) const {
  check_params_count(n_params(), params.size());
  const Network& network = description_->network;
  const std::uint64_t n_draws = initialise_network(
      network, EncodingDescription::of(encoding()).plan, params.first(network.n_params), seed);
  encoding().init_params(params.subspan(network.n_params), seed, n_draws);
}

TapeLayout Model::tape_layout(DType input_dtype, const Call& call) const {
  return tinyenc::tape_layout(*this, input_dtype, call);
}

std::size_t Model::workspace_size(Operation operation, std::int64_t n_points, DType input_dtype,
                                  GradientMode mode, const Call& call) const {
  return largest_workspace(*this, operation, n_points, input_dtype, mode, call);
}

void Model::forward(ConstView x, const Params& params, View y, const Call& call) const {
  run(*this, forward_request(x, params, y), call);
}

void Model::jvp(ConstView x, const Params& params, const Direction& direction, View tangent,
                const Call& call) const {
  run(*this, jvp_request(x, params, direction, tangent), call);
}

void Model::backward(ConstView x, const Params& params, ConstView dy, std::optional<View> dx,
                     const Call& call) const {
  run(*this, {Operation::Backward, x, params, {}, dy, {}, dx}, call);
}

void Model::double_backward(ConstView x, const Params& params, ConstView dy,
                            const Direction& direction, std::optional<View> dx,
                            std::optional<View> ddy, const Call& call) const {
  run(*this, {Operation::DoubleBackward, x, params, direction, dy, ddy, dx}, call);
}

}  // namespace tinyenc
