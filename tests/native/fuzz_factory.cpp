// For libFuzzer. Any text is refused, or gives an encoding that its canonical form builds again
// and whose calls stay in their buffers. The first byte is the number of inputs.
#include <cstdlib>
#include <vector>

#include "tinyenc/encoding.h"

namespace {

using namespace tinyenc;

void call_everything(const Encoding& encoding) {
  constexpr std::int64_t n_points = 3;
  constexpr DType f32 = DType::Float32;
  std::vector<float> values(encoding.n_params()), gradient(values.size());
  std::vector<float> inputs(n_points * encoding.n_input_dims()), dx(inputs.size());
  std::vector<float> outputs(n_points * encoding.n_output_dims()), ddy(outputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = 0.37f * float(i) - 0.5f;
  const auto view = [](std::vector<float>& all) {
    return View{all.data(), f32, n_points, std::ssize(all) / n_points};
  };
  const Params params{values.data(), f32, values.size(), gradient.data(), GradientMode::Overwrite};
  std::vector<std::byte> workspace(
      encoding.workspace_size(Operation::DoubleBackward, n_points, f32, params.mode));
  const Call call{.workspace = workspace, .n_threads = 1};

  encoding.init_params(values);
  encoding.forward(view(inputs), params, view(outputs), call);
  encoding.backward(view(inputs), params, view(outputs), view(dx), call);
  encoding.double_backward(view(inputs), params, view(outputs), {view(inputs), values.data()},
                           view(dx), view(ddy), call);
}

std::optional<Encoding> build(int n_inputs, std::string_view json) {
  try {
    return Encoding(n_inputs, json);
  } catch (const ConfigError&) {
    return std::nullopt;
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  const auto encoding = size > 0 ? build(data[0] & 31, {data + 1, size - 1}) : std::nullopt;
  if (!encoding) return 0;
  const Encoding again(encoding->n_input_dims(), encoding->hyperparams());
  if (again.hyperparams() != encoding->hyperparams()) std::abort();
  if (encoding->n_params() < 1 << 16) call_everything(*encoding);
  return 0;
}
