// Does in C++ what tests/export/test_cpp.py also does in Python.
//
//   answer derivatives IN OUT DEVICE    evaluates each module of a field at its arrays NAME.x and
//                                       NAME.dy, and saves them with NAME.y, .dx and .dparams
//   answer model|trainer IN OUT DEVICE  loads and saves again, through the device's memory
#include <tinyenc/checkpoint.h>

#include <deque>
#include <iostream>

#include "api/device_memory.h"

namespace {

using namespace tinyenc;
constexpr DType f32 = DType::Float32;

/// The arrays of some calls, on their device.
struct Memory {
  Call call;
  std::deque<Buffer> buffers = {};

  std::byte* allocate(std::size_t n_bytes) {
    return buffers.emplace_back(call.device).with_room_for<std::byte>(n_bytes + 1);
  }
  std::byte* upload(const Array& array) {
    std::byte* const memory = allocate(array.bytes.size());
    copy_bytes(memory, array.bytes.data(), array.bytes.size(), call);
    return memory;
  }
  Array download(const void* memory, std::size_t size) {
    std::vector<float> values(size);
    copy_bytes(values.data(), memory, 4 * size, call);
    wait_for(call);
    return Array::of(values);
  }
};

void add_derivatives(const std::string& name, Field& field, Call call) {
  Memory memory{call};
  const Module& module = field.modules.at(name);
  const Model& model = module.model;
  const std::int64_t n = field.arrays.at(name + ".x").shape[0];
  const std::int64_t n_in = model.n_input_dims(), n_out = model.n_output_dims();
  const View x{memory.upload(field.arrays.at(name + ".x")), f32, n, n_in};
  const View dy{memory.upload(field.arrays.at(name + ".dy")), f32, n, n_out};
  const View y{memory.allocate(4 * n * n_out), f32, n, n_out};
  const View dx{memory.allocate(4 * n * n_in), f32, n, n_in};
  const Params params{memory.upload(module.values), module.params().dtype, model.n_params(),
                      memory.allocate(4 * model.n_params()), GradientMode::Overwrite};
  const auto with_workspace = [&](Operation operation) {
    const std::size_t n_bytes = model.workspace_size(operation, n, f32, params.mode, call);
    call.workspace = {memory.allocate(n_bytes), n_bytes};
    return call;
  };
  model.forward(x, params, y, with_workspace(Operation::Forward));
  model.backward(x, params, dy, dx, with_workspace(Operation::Backward));
  field.arrays[name + ".y"] = memory.download(y.data, n * n_out);
  field.arrays[name + ".dx"] = memory.download(dx.data, n * n_in);
  field.arrays[name + ".dparams"] = memory.download(params.gradient, model.n_params());
}

void answer(std::string_view question, const char* input, const char* output, const Call& call) {
  if (question == "derivatives") {
    Field field = load_field(input);
    for (const auto& [name, module] : field.modules) add_derivatives(name, field, call);
    save(output, field);
  } else if (question == "trainer") {
    Trainer trainer = load_trainer(input, call.device);
    save(output, trainer, read_metadata(input));
  } else {
    const Module module = load_model(input);
    Memory memory{call};
    Params params = module.params();
    params.values = memory.upload(module.values);
    save(output, module.model, params, module.metadata, call);
  }
}

}  // namespace

int main(int, char** argv) {
  set_log_callback([](Severity severity, std::string_view message) {
    if (severity == Severity::Warning) std::cerr << "warning: " << message << '\n';
  });
  try {
    answer(argv[1], argv[2], argv[3], {.device = std::stoi(argv[4])});
  } catch (const CheckpointError& error) {
    std::cerr << error.what();
    return 1;
  }
}
