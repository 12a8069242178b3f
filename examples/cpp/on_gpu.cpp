#include "on_gpu.h"

#include <cuda_runtime_api.h>
#include <tinyenc/devices.h>

#include <iostream>
#include <memory>

namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

using Memory = std::unique_ptr<std::byte, decltype(&cudaFree)>;

Memory allocate(std::size_t n_bytes) {
  void* address = nullptr;
  check(cudaMalloc(&address, n_bytes));
  return {static_cast<std::byte*>(address), cudaFree};
}

Memory upload(const std::vector<float>& values, cudaStream_t stream) {
  const std::size_t n_bytes = values.size() * sizeof(float);
  Memory memory = allocate(n_bytes);
  check(cudaMemcpyAsync(memory.get(), values.data(), n_bytes, cudaMemcpyHostToDevice, stream));
  return memory;
}

}  // namespace

std::vector<float> encode_on_gpu(const tinyenc::Encoding& encoding,
                                 const std::vector<float>& params, const std::vector<float>& x) {
  const tinyenc::CudaInfo cuda = tinyenc::cuda_info();
  if (!cuda.problem.empty()) throw std::runtime_error(cuda.problem);
  std::cerr << "Running on " << cuda.gpus.at(0).name << '\n';

  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  const std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)> owner(stream, cudaStreamDestroy);

  constexpr auto f32 = tinyenc::DType::Float32;
  const std::int64_t n_points = std::ssize(x) / encoding.n_input_dims();
  std::vector<float> y(n_points * encoding.n_output_dims());
  const std::size_t y_bytes = y.size() * sizeof(float);
  const Memory gpu_x = upload(x, stream), gpu_params = upload(params, stream);
  const Memory gpu_y = allocate(y_bytes);

  tinyenc::Call call{.device = 0, .stream = stream};
  const std::size_t workspace_size = encoding.workspace_size(
      tinyenc::Operation::Forward, n_points, f32, tinyenc::GradientMode::Ignore, call);
  const Memory workspace = allocate(workspace_size);
  call.workspace = {workspace.get(), workspace_size};

  // This only queues kernels on the stream. The first call compiles them.
  encoding.forward({gpu_x.get(), f32, n_points, encoding.n_input_dims()},
                   {gpu_params.get(), f32, params.size()},
                   {gpu_y.get(), f32, n_points, encoding.n_output_dims()}, call);

  check(cudaMemcpyAsync(y.data(), gpu_y.get(), y_bytes, cudaMemcpyDeviceToHost, stream));
  check(cudaStreamSynchronize(stream));
  return y;
}
