#pragma once

#include <tinyenc/encoding.h>

#include <vector>

/// Encodes the points `x` on the first CUDA device.
std::vector<float> encode_on_gpu(const tinyenc::Encoding& encoding,
                                 const std::vector<float>& params, const std::vector<float>& x);
