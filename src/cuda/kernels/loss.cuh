// A loss's gradient, and one partial sum of its value for each block.
#pragma once

#include "cuda/kernels/block_sum.cuh"

namespace tinyenc::cuda {

template <class C>
TINYENC_FN void evaluate_loss(const LossArguments& arguments) {
  constexpr auto kind = math::LossKind(C::kind);
  constexpr int n_terms = loss_terms_per_thread, tile_size = n_terms * C::block_size;
  const auto at = [](const Matrix& matrix, u64 i) {
    return C::is_dense ? static_cast<float*>(matrix.data) + i
                       : element<float>(matrix, i / C::n_outputs, i % C::n_outputs);
  };
  float sum = 0;
  for (i64 first = i64(blockIdx.x) * tile_size + threadIdx.x; first < arguments.size;
       first += i64(gridDim.x) * tile_size) {
    float prediction[n_terms], target[n_terms], density[n_terms];
    TINYENC_UNROLL
    for (int j = 0; j < n_terms; ++j) {
      const i64 i = first + j * C::block_size;
      const bool exists = i < arguments.size;
      prediction[j] = exists ? *at(arguments.prediction, i) : 1.f;
      target[j] = exists ? *at(arguments.target, i) : 1.f;
      density[j] = exists && C::has_pdf ? *at(arguments.pdf, i) : 1.f;
    }
    TINYENC_UNROLL
    for (int j = 0; j < n_terms; ++j) {
      const i64 i = first + j * C::block_size;
      if (i >= arguments.size) continue;
      float luminance = 0;
      if constexpr (kind == math::LossKind::RelativeL2Luminance) {
        luminance = math::luminance(C::n_outputs, [&](int k) {
          return *at(arguments.prediction, i - i % C::n_outputs + k);
        });
      }
      const auto term = math::loss_term(kind, prediction[j], target[j], density[j], luminance);
      const float weight = C::has_pdf ? arguments.weight / density[j] : arguments.weight;
      *at(arguments.gradient, i) = term.slope * weight;
      sum += term.value * weight;
    }
  }
  sum = sum_over_block<C::block_size>(sum);
  float& partial_sum = arguments.partial_sums[blockIdx.x];
  if (threadIdx.x == 0) partial_sum = arguments.adds_to_sums ? partial_sum + sum : sum;
}

}  // namespace tinyenc::cuda
