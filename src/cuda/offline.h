// Compiles kernels with no GPU, so that a machine without one can test that they build.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tinyenc/model.h"

namespace tinyenc::cuda {

/// The name and the machine code of each kernel that a large batch takes in any operation.
std::vector<std::pair<std::string, std::string>> compile_kernels(
    const Model& model, int architecture, DType input_dtype, DType params_dtype, DType output_dtype,
    bool deterministic);

}  // namespace tinyenc::cuda
