#include "cuda/cuda_backend.h"
namespace tinyenc::cuda {
TapeLayout CudaBackend::kept_layout(const Network&, DType real, DType) const { return {real, 0}; }
bool CudaBackend::fuses(const NetworkJob&) const { return false; }
void CudaBackend::run_network(const NetworkJob&, Scratch&) {}
}  // namespace tinyenc::cuda
