#include "api/origin.h"

#include "config/factory.h"
#include "core/network.h"

namespace tinyenc {
namespace {

Encoding subtraction_for(const Model& model) {
  std::vector<double> origin = EncodingDescription::of(model.encoding()).origin;
  origin.resize(model.n_input_dims());
  return EncodingDescription::wrap(config::describe_subtraction(origin));
}

}  // namespace

Model from_origin(const Model& model) {
  EncodingDescription encoding = EncodingDescription::of(model.encoding());
  if (encoding.origin.empty()) return model;
  encoding.plan = std::move(encoding.plan_from_origin);
  encoding.origin.clear();
  encoding.is_from_origin = true;
  ModelDescription whole = ModelDescription::of(model);
  whole.encoding = EncodingDescription::wrap(std::move(encoding));
  return ModelDescription::wrap(std::move(whole));
}

FromOrigin::FromOrigin(const Model& whole)
    : subtraction(subtraction_for(whole)), model(from_origin(whole)) {}

}  // namespace tinyenc
