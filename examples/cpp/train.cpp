// Trains the signed distance field of a torus, on the CPU or on a GPU. If the checkpoint exists,
// the run goes on from it.
//
//   train out/torus.safetensors [--cuda]
#include <tinyenc/checkpoint.h>

#include <cmath>
#include <iostream>
#include <random>

namespace {

constexpr int n_steps = 300, steps_between_saves = 100;
constexpr std::int64_t batch_size = 1 << 12;

constexpr std::string_view config = R"({
  "encoding": {"otype": "HashGrid", "n_levels": 8, "log2_hashmap_size": 15,
               "base_resolution": 4, "per_level_scale": 1.5},
  "network": {"otype": "FullyFusedMLP", "n_neurons": 32, "n_hidden_layers": 1},
  "loss": {"otype": "L2"},
  "optimizer": {"otype": "Adam", "learning_rate": 1e-2, "epsilon": 1e-15}
})";

float distance_to_torus(const float* point) {
  const float from_axis = std::hypot(point[0] - 0.5f, point[1] - 0.5f);
  return std::hypot(from_axis - 0.3f, point[2] - 0.5f) - 0.1f;
}

/// A step's number seeds its points, so a resumed run sees what one that never stopped would.
void take_step(tinyenc::Trainer& trainer, std::uint32_t step) {
  std::mt19937 generator(step);
  std::vector<float> x(3 * batch_size), target(batch_size);
  for (float& coordinate : x) coordinate = std::generate_canonical<float, 24>(generator);
  for (std::int64_t i = 0; i < batch_size; ++i) target[i] = distance_to_torus(&x[3 * i]);

  // The arrays are in host memory, which a trainer on a GPU copies.
  constexpr auto f32 = tinyenc::DType::Float32;
  trainer.step(
      {.x = {x.data(), f32, batch_size, 3}, .target = {target.data(), f32, batch_size, 1}});
}

void train(const std::filesystem::path& path, int device) {
  tinyenc::Trainer trainer = std::filesystem::exists(path)
                                 ? tinyenc::load_trainer(path, device)
                                 : tinyenc::Trainer(3, 1, config, {.device = device});
  const std::uint32_t first = trainer.n_steps() + 1;
  for (std::uint32_t step = first; step < first + n_steps; ++step) {
    take_step(trainer, step);
    if (step % steps_between_saves == 0 || step + 1 == first + n_steps) {
      tinyenc::save(path, trainer, R"({"shape": "torus"})");
      std::cout << "step " << step << ": loss " << trainer.latest_loss() << '\n';
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  const bool wants_gpu = argc == 3 && argv[2] == std::string_view("--cuda");
  if (argc != 2 && !wants_gpu) {
    std::cerr << "usage: train CHECKPOINT [--cuda]\n";
    return 2;
  }
  tinyenc::set_log_callback([](tinyenc::Severity severity, std::string_view message) {
    if (severity >= tinyenc::Severity::Warning) std::cerr << "warning: " << message << '\n';
  });
  try {
    train(argv[1], wants_gpu ? 0 : tinyenc::cpu_device);
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
