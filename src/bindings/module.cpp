#include "bindings/bindings.h"
#include "bindings/convolution.h"

PYBIND11_MODULE(_core, module) {
  module.attr("__version__") = TINYENC_VERSION;
  tinyenc::bindings::bind_encoding(module);
  tinyenc::bindings::bind_config(module);
  tinyenc::bindings::bind_convolution(module);
  tinyenc::bindings::bind_devices(module);
  tinyenc::bindings::bind_plan(module);
}
