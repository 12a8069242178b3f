#include "config/training.h"

namespace tinyenc::config {

math::LossKind read_loss(Reader& reader) {
  const auto otype = reader.read_otype(loss_family().otype_field());
  if (reader.ok()) reader.warn_of_unread_keys();
  return static_cast<math::LossKind>(otype.value.index);
}

const Family& loss_family() {
  // The order is that of `math::LossKind`.
  static const Family family{
      .name = "loss",
      .otypes =
          {{{"L2"}, "The squared error."},
           {{"RelativeL2"}, "The squared error over the squared prediction."},
           {{"RelativeL2Luminance"}, "The squared error over the squared predicted luminance."},
           {{"L1"}, "The absolute error."},
           {{"RelativeL1"}, "The absolute error over the absolute prediction."},
           {{"Mape"}, "The absolute error over the absolute target."},
           {{"Smape"}, "The absolute error over the mean size of the prediction and the target."},
           {{"CrossEntropy"}, "The cross entropy of a positive predicted density."},
           {{"Variance"}, "The variance of sampling the target by a positive predicted density."},
           {{"Huber", {"SmoothL1"}}, "The squared error up to an error of 0.1, then linear."},
           {{"LogL1"}, "The logarithm of one plus the absolute error."}},
      .default_otype = "RelativeL2",
      .read = [](Reader& reader) { read_loss(reader); }};
  return family;
}

}  // namespace tinyenc::config
