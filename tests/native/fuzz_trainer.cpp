// For libFuzzer. A whole config is refused, or gives a trainer that its canonical form builds again
// and whose steps stay in their buffers. The first byte has the numbers of inputs and outputs, and
// text after a NUL is an update of the hyperparameters.
#include <cstdlib>
#include <vector>

#include "api/trainer_config.h"
#include "tinyenc/trainer.h"

namespace {

using namespace tinyenc;

constexpr std::uint64_t max_values = 1 << 16;

bool is_small(const TrainerConfig& config) {
  for (const OptimizerArray& array : config.optimizer.arrays()) {
    if (array.n_rows > max_values || array.n_rows * array.row_size > max_values) return false;
  }
  return config.model.n_params() <= max_values;
}

/// The model's sections and the trainer's, without the second "otype".
std::string whole_config(const Trainer& trainer) {
  std::string text = trainer.model().hyperparams();
  text.back() = ',';
  const std::string training = trainer.config();
  return text + training.substr(training.find("\"optimizer\""));
}

void train(Trainer& trainer) {
  constexpr std::int64_t n_points = 3;
  const Model& model = trainer.model();
  std::vector<float> x(n_points * model.n_input_dims()), y(n_points * model.n_output_dims(), 0.5f);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] = 0.37f * float(i) - 0.5f;
  const View inputs{x.data(), DType::Float32, n_points, model.n_input_dims()};
  const View outputs{y.data(), DType::Float32, n_points, model.n_output_dims()};
  const std::uint32_t before = trainer.n_steps() + trainer.n_skipped_steps();
  trainer.step({inputs, outputs}, {.n_threads = 1});
  trainer.step({inputs, outputs, outputs}, {.n_threads = 1});
  if (trainer.n_steps() + trainer.n_skipped_steps() != before + 2) std::abort();
  trainer.predict(inputs, outputs, {.n_threads = 1});
  trainer.hyperparams();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  if (size == 0) return 0;
  const int n_inputs = 1 + (data[0] + 2) % 8u, n_outputs = 1 + ((data[0] >> 3) + 2) % 32u;
  const std::string_view text(data + 1, size - 1), json = text.substr(0, text.find('\0'));
  try {
    if (!is_small(TrainerConfig::read(n_inputs, n_outputs, json, false))) return 0;
  } catch (const ConfigError&) {
    return 0;
  }
  Trainer trainer(n_inputs, n_outputs, json);
  train(trainer);
  const std::string before = trainer.config();
  try {
    trainer.update_hyperparams(json.size() < text.size() ? text.substr(json.size() + 1) : json);
  } catch (const ConfigError&) {
    if (trainer.config() != before) std::abort();
  }
  train(trainer);
  const Trainer again(n_inputs, n_outputs, whole_config(trainer));
  if (whole_config(again) != whole_config(trainer)) std::abort();
  return 0;
}
