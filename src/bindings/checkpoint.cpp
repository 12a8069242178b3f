#include "bindings/files.h"

namespace tinyenc::bindings {

void bind_checkpoint(py::module_& module) { bind_files(module); }

}  // namespace tinyenc::bindings
