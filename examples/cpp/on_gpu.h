#pragma once

#include <tinyenc/checkpoint.h>

#include <functional>

/// From points to a model's outputs, both dense and in host memory.
using Evaluate = std::function<std::vector<float>(const std::vector<float>& x)>;

/// Copies the module's parameters to the first CUDA device, and evaluates it there.
Evaluate on_gpu(const tinyenc::Module& module);
