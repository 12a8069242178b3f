#pragma once

#include "tinyenc/model.h"

namespace tinyenc {

struct TrainerOptions {
  /// Gives the initial parameters that tiny-cuda-nn's trainer has with the same seed.
  std::uint32_t seed = 1337;
  /// `cpu_device`, or the index of a CUDA device.
  int device = cpu_device;
  /// As in `Call`. The parameters, their gradient and the optimizer's state are always float32.
  DType network_dtype = DType::Float16;
  /// Makes warnings errors.
  bool strict = false;
};

/// The float32 data of one step.
struct Batch {
  ConstView x;
  ConstView target;
  /// Shaped like `target`: the density with which each value was sampled, which divides its loss.
  std::optional<ConstView> pdf = {};
};

/// One array of what a trainer remembers. Every value has 4 bytes: "counters" holds unsigned
/// integers, and all the others float32.
struct StateArray {
  std::string name;
  std::uint64_t size = 0;
};

/// A model with its parameters, a loss and an optimizer. One thread at a time may use it.
///
/// Of a `Call` it reads `device`, `stream`, `max_level`, `deterministic` and `n_threads`. The
/// call's device says where the caller's arrays are: on the trainer's device, or in host memory,
/// which a trainer on a GPU copies. Work on a GPU is only queued, unless a result goes to the host.
class Trainer {
 public:
  /// `json` is a whole config: "encoding", "network", "loss" and "optimizer". Throws `ConfigError`.
  Trainer(std::int64_t n_input_dims, std::int64_t n_output_dims, std::string_view json,
          const TrainerOptions& options = {});
  Trainer(Trainer&&) noexcept;
  Trainer& operator=(Trainer&&) noexcept;
  ~Trainer();

  const Model& model() const;
  const TrainerOptions& options() const;
  const std::vector<Diagnostic>& warnings() const;

  /// Takes one step. If its loss or its network's gradient is not finite, the step changes nothing
  /// and is counted, and the log warns of it. `loss`, unless it is null, gets the batch's loss from
  /// before the step, and is memory on the trainer's device.
  void step(const Batch& batch, const Call& call = {}, float* loss = nullptr);

  /// The two halves of `step`, for a caller who combines the gradients of several devices between
  /// them. `gradient` has a value for each parameter; the first half adds to it, and the second
  /// clears it. It and `loss` are on the trainer's device.
  void add_gradient(const Batch& batch, float* gradient, float* loss, const Call& call = {});
  void apply_gradient(float* gradient, const float* loss, const Call& call = {});

  /// Evaluates the model with the inference parameters. `x` and `y` are float32.
  void predict(ConstView x, View y, const Call& call = {});

  /// Each of these waits for the call's stream.
  float latest_loss(const Call& call = {}) const;
  std::uint32_t n_steps(const Call& call = {}) const;
  std::uint32_t n_skipped_steps(const Call& call = {}) const;
  /// The canonical loss and optimizer as JSON, with each learning rate as it has decayed so far.
  std::string hyperparams(const Call& call = {}) const;

  /// The same with the learning rates before any decay, as a new trainer would take them.
  std::string config() const;
  /// Changes the keys that `json` gives under "optimizer", and keeps all state. Returns its
  /// warnings, and throws `ConfigError` before it changes anything.
  std::vector<Diagnostic> update_hyperparams(std::string_view json);

  /// All that a run needs to go on, starting with "params". Writing these arrays, in this order,
  /// into a new trainer with the same config resumes the run.
  std::vector<StateArray> state() const;
  /// Where one array of the state, or "inference_params", is on the trainer's device. It holds its
  /// values once the call's stream has got this far, and until the next step or write.
  const void* data(std::string_view name, const Call& call = {});
  /// Copies one array of the state, or "inference_params".
  void read(std::string_view name, std::span<std::byte> values, const Call& call = {});
  /// Writing "params" sets the inference parameters too.
  void write(std::string_view name, std::span<const std::byte> values, const Call& call = {});

 private:
  struct Run;
  std::unique_ptr<Run> run_;
};

}  // namespace tinyenc
