// `Model`, as a C++ program uses it.
#include <tinyenc/model.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "expect.h"

namespace {

using namespace tinyenc;
constexpr DType f32 = DType::Float32;

constexpr std::string_view product_model = R"({
  "encoding": {"otype": "Composite", "reduction": "Product", "nested": [
    {"otype": "Grid", "n_dims_to_encode": 1, "n_levels": 2, "base_resolution": 4},
    {"otype": "Frequency", "n_dims_to_encode": 1, "n_frequencies": 2}]},
  "network": {"n_neurons": 32, "n_hidden_layers": 1, "activation": "Tanh", "use_bias": true}})";

void test_the_layout() {
  const Model model(2, 3, product_model);
  const std::vector<Layer>& layers = model.layers();
  EXPECT(model.n_input_dims() == 2 && model.n_output_dims() == 3 && model.warnings().empty());
  EXPECT(layers.size() == 2 && layers[0].n_inputs == 16 && layers[1].n_outputs == 16);
  EXPECT(layers[1].matrix_offset == 512 && layers[0].bias_offset == 1024);
  EXPECT(layers[0].activation == Activation::Tanh && layers[1].activation == Activation::None);
  EXPECT(model.levels().at(0).offset == 1024 + 48);
  EXPECT(model.n_params() == 1024 + 48 + model.encoding().n_params());
  EXPECT(Model(2, 3, model.hyperparams()).hyperparams() == model.hyperparams());
  EXPECT(Model(model.encoding()).layers().empty());
  EXPECT_ERROR(ConfigError, "network.n_neurons", Model(2, 3, R"({"network": {"n_neurons": 0}})"));
  EXPECT_ERROR(ConfigError, "section is missing", Model(2, 3, "{}", /*strict=*/true));
}

/// A bare network is small enough to work out here, from what `layers` says.
void test_a_forward_pass() {
  const Model model(2, 1,
                    R"({"encoding": null, "network": {"n_neurons": 16, "n_hidden_layers": 1}})");
  std::vector<float> values(model.n_params());
  model.init_params(values);
  const float x[] = {0.25f, -0.5f};
  float y = 0, expected = 0;
  std::vector<std::byte> workspace(model.workspace_size(Operation::Forward, 1, f32, {}));
  model.forward({x, f32, 1, 2}, {values.data(), f32, values.size()}, {&y, f32, 1, 1},
                {.workspace = workspace});
  for (int neuron = 0; neuron < 16; ++neuron) {
    float sum = 0;  // The padding of the inputs is ones.
    for (int i = 0; i < 16; ++i) sum += values[16 * neuron + i] * (i < 2 ? x[i] : 1);
    expected += values[model.layers()[1].matrix_offset + neuron] * std::max(sum, 0.f);
  }
  EXPECT(expected != 0 && std::abs(y - expected) < 1e-5f);
}

/// Each operation refuses too small a workspace before it writes, and stays inside one that fits.
void test_the_workspace(const Model& model) {
  constexpr std::int64_t n_points = 100;
  constexpr float untouched = 7;
  std::vector<float> values(model.n_params());
  model.init_params(values);
  const std::vector<float> inputs(n_points * 2, 0.3f), ones(n_points * model.n_output_dims(), 1);
  const ConstView x{inputs.data(), f32, n_points, 2};
  const ConstView dy{ones.data(), f32, n_points, model.n_output_dims()};

  for (const Operation operation :
       {Operation::Forward, Operation::Jvp, Operation::Backward, Operation::DoubleBackward}) {
    std::vector<float> results(ones.size() + inputs.size() + values.size(), untouched);
    const View y{results.data(), f32, n_points, model.n_output_dims()};
    const View dx{&results[ones.size()], f32, n_points, 2};
    const Params params{values.data(), f32, values.size(), &results[ones.size() + inputs.size()],
                        GradientMode::Overwrite};
    const auto run = [&](std::size_t n_bytes) {
      // The workspace is at an odd address, and a byte follows it.
      std::vector<std::byte> memory(n_bytes + 2, std::byte{42});
      const Call call{.workspace = {&memory[1], n_bytes}};
      const Direction direction{x, values.data()};
      if (operation == Operation::Forward) model.forward(x, params, y, call);
      if (operation == Operation::Jvp) model.jvp(x, params, direction, y, call);
      if (operation == Operation::Backward) model.backward(x, params, dy, dx, call);
      if (operation == Operation::DoubleBackward) {
        model.double_backward(x, params, dy, direction, dx, y, call);
      }
      EXPECT(memory.front() == std::byte{42} && memory.back() == std::byte{42});
    };

    std::size_t needed = 0;
    try {
      run(0);
    } catch (const std::invalid_argument& error) {
      EXPECT(std::sscanf(error.what(), "workspace: expected %zu bytes, got 0", &needed) == 1);
    }
    EXPECT(needed > 0 && needed <= model.workspace_size(operation, n_points, f32, params.mode));
    EXPECT_ERROR(std::invalid_argument, "workspace: expected", run(needed - 1));
    EXPECT(std::ranges::count(results, untouched) == std::ssize(results));
    run(needed);
    EXPECT(std::ranges::count(results, untouched) < std::ssize(results));
  }
}

}  // namespace

int main() {
  test_the_layout();
  test_a_forward_pass();
  const Model model(2, 3, product_model);
  test_the_workspace(model);
  test_the_workspace(Model(model.encoding()));
  return n_failures > 0;
}
