#pragma once

#include <pybind11/pybind11.h>

namespace tinyenc::bindings {

void bind_checkpoint(pybind11::module_& module);
void bind_config(pybind11::module_& module);
void bind_model(pybind11::module_& module);
void bind_devices(pybind11::module_& module);
void bind_training(pybind11::module_& module);
void bind_plan(pybind11::module_& module);
void bind_rays(pybind11::module_& module);

}  // namespace tinyenc::bindings
