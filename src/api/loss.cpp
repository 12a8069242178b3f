#include "api/loss.h"

#include "api/checks.h"
#include "config/training.h"

namespace tinyenc {

Loss::Loss(const config::Value& config, config::Report& report) {
  config::Reader reader(config, "loss", report);
  kind_ = config::read_loss(reader);
  canonical_ = reader.canonical();
}

std::string Loss::objection_to(std::int64_t n_outputs) const {
  if (kind_ != math::LossKind::RelativeL2Luminance || n_outputs >= 3) return {};
  return "RelativeL2Luminance needs at least 3 outputs, got " + std::to_string(n_outputs) +
         "; use RelativeL2";
}

LossOperands Loss::operands(ConstView prediction, ConstView target, ConstView pdf,
                            View gradient) const {
  const std::int64_t n_points = prediction.n_points, n_outputs = prediction.n_features;
  if (n_points <= 0 || n_outputs <= 0) refuse("prediction", "at least one value", "none");
  check_float32("prediction", prediction, n_points, n_outputs);
  check_float32("target", target, n_points, n_outputs);
  check_float32("gradient", gradient, n_points, n_outputs);
  if (pdf.data) check_float32("pdf", pdf, n_points, n_outputs);
  if (const std::string objection = objection_to(n_outputs); !objection.empty()) {
    throw std::invalid_argument(objection);
  }
  return {kind_, prediction, target, pdf, gradient, weight_of_term(target)};
}

void Loss::evaluate(const LossOperands& operands, float* sums, TrainingBackend& backend) {
  backend.sum(sums + 1, backend.loss(operands, sums + 1), sums);
}

}  // namespace tinyenc
