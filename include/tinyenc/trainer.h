// Training a model with the loss and the optimizer that its config names.
#pragma once

#include "tinyenc/model.h"

namespace tinyenc {

/// How a `Trainer` is made.
struct TrainerOptions {
  /// Picks the initial parameters, which are those that tiny-cuda-nn's trainer has with this seed.
  std::uint32_t seed = 1337;
  /// Where the trainer keeps its state and computes: `cpu_device`, or the index of a CUDA device.
  int device = cpu_device;
  /// The type of the network's arithmetic on a GPU, as in `Call`. The parameters, their gradient
  /// and the optimizer's state are always float32.
  DType network_dtype = DType::Float16;
  /// Whether a warning about the config counts as an error.
  bool strict = false;
};

/// The data of one step, in float32. The inputs may also be float64, and a Domain's corner is then
/// subtracted from them before they are rounded.
struct Batch {
  /// The inputs, as [points, n_input_dims]. There must be at least one point.
  ConstView x;
  /// The wanted outputs, as [points, n_output_dims].
  ConstView target;
  /// The probability density with which each value of `target` was sampled, which divides that
  /// value's loss. It is shaped like `target`.
  std::optional<ConstView> pdf = {};
};

/// Describes one array of a trainer's state. Every value has 4 bytes: the array "counters" holds
/// unsigned integers, and all the others hold float32.
struct StateArray {
  /// The name that `Trainer::read`, `write` and `data` take.
  std::string name;
  /// The number of values.
  std::uint64_t size = 0;
};

/// A model with its parameters, a loss and an optimizer. Only one thread at a time may use it,
/// and its calls share memory, so one on another stream must wait for the one before.
///
/// From a `Call` it reads `device`, `stream`, `max_level`, `deterministic` and `n_threads`. Here
/// the call's device says where the caller's arrays are: on the trainer's device, or in CPU memory,
/// from which a trainer on a GPU copies them. Work on a GPU is only queued, unless its result goes
/// to CPU memory. A wrong shape, type or size throws `std::invalid_argument`.
///
/// A CUDA graph can capture a step or a prediction once one of that size has run. The graph keeps
/// the memory that it uses alive, and its replays see later writes and learning rates.
///
/// The *inference parameters* are those that `predict` uses. Under an optimizer that keeps an
/// average, such as EMA, they are that average. Otherwise they are the trained parameters.
class Trainer {
 public:
  /// Builds a trainer from a whole tiny-cuda-nn config, which has the sections "encoding",
  /// "network", "loss" and "optimizer". A bad config throws `ConfigError`.
  Trainer(std::int64_t n_input_dims, std::int64_t n_output_dims, std::string_view json,
          const TrainerOptions& options = {});
  /// A trainer owns its state, so it can be moved but not copied.
  Trainer(Trainer&&) noexcept;
  Trainer& operator=(Trainer&&) noexcept;
  ~Trainer();

  /// The model that is being trained.
  const Model& model() const;
  /// The options that the trainer was made with.
  const TrainerOptions& options() const;
  /// What was doubtful in the config, such as a missing section.
  const std::vector<Diagnostic>& warnings() const;

  /// Takes one step of the optimizer on a batch. If `loss` is not null, it must point to memory on
  /// the trainer's device, and gets the batch's loss from before the step.
  ///
  /// If the loss or the network's gradient is not finite, the step is skipped: it changes no
  /// parameter, `n_skipped_steps` counts it, and the log warns of it. If that is not rare, this
  /// throws as `check_progress` does.
  void step(const Batch& batch, const Call& call = {}, float* loss = nullptr);

  /// Does the first half of `step`, for a caller who combines the gradients of several devices. It
  /// adds the batch's gradient to `gradient`, which has a value for each parameter, and writes the
  /// batch's loss to `loss`. Both are on the trainer's device.
  void add_gradient(const Batch& batch, float* gradient, float* loss, const Call& call = {});
  /// Does the second half of `step`: it updates the parameters with `gradient`, and then clears
  /// `gradient`. The step is skipped if `loss` or the network's gradient is not finite.
  void apply_gradient(float* gradient, const float* loss, const Call& call = {});

  /// Throws `std::runtime_error` if the steps that overflowed have come to outnumber the others by
  /// 32 since it last threw. It knows only of the steps that have ended, and waits for none. Steps
  /// and predictions call it, so only a loop that replays a CUDA graph needs to.
  void check_progress();

  /// Writes the outputs at `x` into `y`, using the inference parameters. `y` is float32, and `x`
  /// is as in a `Batch`.
  void predict(ConstView x, View y, const Call& call = {});

  /// The loss of the latest step. This waits for the call's stream.
  float latest_loss(const Call& call = {}) const;
  /// The number of steps taken, not counting skipped ones. This waits for the call's stream.
  std::uint32_t n_steps(const Call& call = {}) const;
  /// The number of steps that were skipped. This waits for the call's stream.
  std::uint32_t n_skipped_steps(const Call& call = {}) const;
  /// The canonical configs of the loss and the optimizer as JSON, with each learning rate as it has
  /// decayed so far. This waits for the call's stream.
  std::string hyperparams(const Call& call = {}) const;

  /// The same configs as `hyperparams` gives, but with the learning rates from before any decay, as
  /// a new trainer would take them.
  std::string config() const;
  /// Changes the keys that `json` gives under "optimizer", and keeps all state. A key that is
  /// invalid or unknown, or cannot change, throws `ConfigError`, so the result is always empty.
  ///
  /// Replays of a CUDA graph that are queued on the call's stream from now on use the new learning
  /// rates. While such a graph lives, any other change throws `std::runtime_error`.
  std::vector<Diagnostic> update_hyperparams(std::string_view json, const Call& call = {});

  /// Lists the arrays that a run needs in order to go on, starting with "params". Writing them, in
  /// this order, into a new trainer with the same config resumes the run.
  std::vector<StateArray> state() const;
  /// The address, on the trainer's device, of one array of the state or of "inference_params". The
  /// values are there once the work queued on the call's stream has ended, and until the next
  /// `step` or `write`. An array of the optimizer may be a copy, which `read` would not need.
  const void* data(std::string_view name, const Call& call = {});
  /// Copies one array of the state, or "inference_params", into `values`, which has its exact size.
  void read(std::string_view name, std::span<std::byte> values, const Call& call = {});
  /// Fills `values` from such an array, starting with its value at the index `first`.
  void read_part(std::string_view name, std::uint64_t first, std::span<std::byte> values,
                 const Call& call = {});
  /// Overwrites one array of the state. Writing "params" sets the inference parameters too.
  void write(std::string_view name, std::span<const std::byte> values, const Call& call = {});

 private:
  struct Run;
  std::shared_ptr<Run> run_;
};

}  // namespace tinyenc
