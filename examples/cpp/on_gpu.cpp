#include "on_gpu.h"

#include <cuda_runtime_api.h>
#include <tinyenc/devices.h>

#include <iostream>
#include <memory>

namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

using Memory = std::shared_ptr<std::byte>;

Memory allocate(std::size_t n_bytes) {
  void* address = nullptr;
  check(cudaMalloc(&address, n_bytes));
  return {static_cast<std::byte*>(address), cudaFree};
}

Memory upload(std::span<const std::byte> bytes, cudaStream_t stream) {
  Memory memory = allocate(bytes.size());
  check(cudaMemcpyAsync(memory.get(), bytes.data(), bytes.size(), cudaMemcpyHostToDevice, stream));
  return memory;
}

std::vector<float> forward(const tinyenc::Model& model, const tinyenc::Params& params,
                           const std::vector<float>& x, cudaStream_t stream) {
  constexpr auto f32 = tinyenc::DType::Float32;
  const std::int64_t n_points = std::ssize(x) / model.n_input_dims();
  std::vector<float> y(n_points * model.n_output_dims());
  const std::size_t y_bytes = y.size() * sizeof(float);
  const Memory gpu_x = upload(std::as_bytes(std::span(x)), stream), gpu_y = allocate(y_bytes);

  // Float16 puts the network on tensor cores.
  tinyenc::Call call{.device = 0, .stream = stream, .network_dtype = tinyenc::DType::Float16};
  const std::size_t workspace_size = model.workspace_size(tinyenc::Operation::Forward, n_points,
                                                          f32, tinyenc::GradientMode::Ignore, call);
  const Memory workspace = allocate(workspace_size);
  call.workspace = {workspace.get(), workspace_size};

  // This only queues kernels on the stream. The first call compiles them.
  model.forward({gpu_x.get(), f32, n_points, model.n_input_dims()}, params,
                {gpu_y.get(), f32, n_points, model.n_output_dims()}, call);

  check(cudaMemcpyAsync(y.data(), gpu_y.get(), y_bytes, cudaMemcpyDeviceToHost, stream));
  check(cudaStreamSynchronize(stream));
  return y;
}

}  // namespace

Evaluate on_gpu(const tinyenc::Module& module) {
  const tinyenc::CudaInfo cuda = tinyenc::cuda_info();
  if (!cuda.problem.empty()) throw std::runtime_error(cuda.problem);
  std::cerr << "Running on " << cuda.gpus.at(0).name << '\n';

  cudaStream_t created = nullptr;
  check(cudaStreamCreateWithFlags(&created, cudaStreamNonBlocking));
  const std::shared_ptr<CUstream_st> stream(created, cudaStreamDestroy);
  const Memory values = upload(module.values.bytes, stream.get());
  tinyenc::Params params = module.params();
  params.values = values.get();
  return [model = module.model, params, values, stream](const std::vector<float>& x) {
    return forward(model, params, x, stream.get());
  };
}
