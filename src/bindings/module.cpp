// The small parts are headers, since each file that parses pybind11 slows down the build.
#include "bindings/bindings.h"
#include "bindings/convolution.h"
#include "bindings/log.h"
#include "bindings/xla.h"

PYBIND11_MODULE(_core, module) {
  module.attr("__version__") = TINYENC_VERSION;
  tinyenc::bindings::bind_model(module);
  tinyenc::bindings::bind_checkpoint(module);
  tinyenc::bindings::bind_config(module);
  tinyenc::bindings::bind_convolution(module);
  tinyenc::bindings::bind_devices(module);
  tinyenc::bindings::bind_log();
  tinyenc::bindings::bind_plan(module);
  tinyenc::bindings::bind_rays(module);
  tinyenc::bindings::bind_training(module);
  tinyenc::bindings::bind_xla(module);
}
