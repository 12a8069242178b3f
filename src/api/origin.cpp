#include "api/origin.h"

#include "config/factory.h"

namespace tinyenc {

Model from_origin(const Model& model) {
  EncodingDescription encoding = EncodingDescription::of(model);
  if (encoding.origin.empty()) return model;
  encoding.plan = std::move(encoding.plan_from_origin);
  encoding.origin.clear();
  encoding.is_from_origin = true;
  return NetworkDescription::join(EncodingDescription::wrap(std::move(encoding)), model);
}

FromOrigin::FromOrigin(const Model& whole)
    : subtraction(config::subtraction_of_origin(whole)), model(from_origin(whole)) {}

}  // namespace tinyenc
