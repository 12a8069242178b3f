#include "tinyenc/trainer.h"

#include <algorithm>
#include <array>
#include <random>

#include "api/calls.h"
#include "api/checks.h"
#include "api/graph_memory.h"
#include "api/origin.h"
#include "api/skip_notice.h"
#include "api/trainer_config.h"
#include "api/trainer_state.h"
#include "api/uploader.h"
#include "core/operands.h"
#include "cuda/capture.h"
#include "cuda/launch/table_step.h"

namespace tinyenc {
namespace {

constexpr std::int64_t points_per_prediction = 1 << 20;
/// A batch with more parameters than this for each point touches few of them twice, so reading
/// float16 would save less than keeping the copy costs.
constexpr std::uint64_t max_half_params_per_point = 64;

/// The seed of the generator that tiny-cuda-nn's trainer draws its initial parameters from.
std::uint32_t scrambled(std::uint32_t seed) {
  std::array<std::uint32_t, 2> words;
  std::seed_seq{seed}.generate(words.begin(), words.end());
  return words[0];
}

/// A step that looks at coherent points wastes a few launches, so only one in this many does.
constexpr std::uint64_t steps_per_look = 64;

View dense(Buffer& buffer, DType dtype, std::int64_t n_points, std::int64_t width) {
  return {buffer.with_room_for(n_points * width * size_of(dtype)), dtype, n_points, width};
}

}  // namespace

/// A CUDA graph shares the ownership of the run that it has captured.
struct Trainer::Run : std::enable_shared_from_this<Run> {
  Run(TrainerConfig config_, const TrainerOptions& options_)
      : config(std::move(config_)), options(options_) {
    const std::size_t n_bytes = bytes_of(Loss::n_sums + Optimizer::scratch_size);
    clear_bytes(sums.with_room_for(n_bytes), n_bytes, {.device = device});
  }

  TrainerConfig config;
  const TrainerOptions options;
  const int device = options.device;
  const std::uint64_t n_params = config.model.n_params();

  TrainerState state{config.optimizer, n_params, device};
  /// The latest loss, its partial sums, and then the optimizer's scratch.
  Buffer sums{device};

  Buffer gradient{device}, half_params{device};
  bool is_half_copy_current = false;
  Buffer outputs{device};
  GrowingScratch workspace{device}, bins{device};
  Uploader uploader{device};
  SkipNotice skip_notice{device};
  std::uint64_t n_batches = 0;
  cuda::Captures captured_steps;
  bool was_ever_captured = false;
  /// For float64 points.
  std::optional<FromOrigin> from_origin = {};
  Buffer rounded_on_host{cpu_device};
  GrowingScratch rounded{device};

  /// The call that the trainer's own arrays take.
  Call own(Call call) const {
    if (call.device != device && call.device != cpu_device) {
      refuse("device",
             device == cpu_device ? "the CPU" : "the CPU or GPU " + std::to_string(device),
             "GPU " + std::to_string(call.device));
    }
    if (call.n_threads < 0) refuse("n_threads", "0 or more", std::to_string(call.n_threads));
    return {.device = device,
            .stream = call.stream,
            .max_level = call.max_level,
            .deterministic = call.deterministic,
            .n_threads = call.n_threads,
            .network_dtype = options.network_dtype};
  }

  /// The same as `own`, for a call that a CUDA graph may be capturing.
  Call join_graph(const Call& given) {
    const Call call = own(given);
    if (device != cpu_device) cuda::hold_while_captured(device, call.stream, shared_from_this());
    return call;
  }

  /// For a call that changes the state. Returns whether a CUDA graph is capturing it.
  bool join_graph_with_step(const Call& given) {
    const Call call = join_graph(given);
    const bool is_captured = device != cpu_device && captured_steps.note(device, call.stream);
    was_ever_captured |= is_captured;
    return is_captured;
  }

  /// Checks the points and makes them float32, where they are. Gives the model that takes them.
  const Model& prepare(ConstView& x, const Call& given) {
    const std::int64_t n_points = std::max<std::int64_t>(x.n_points, 0);
    if (x.dtype != DType::Float64) {
      check_float32("x", x, n_points, config.model.n_input_dims());
      return config.model;
    }
    check_view("x", x, n_points, config.model.n_input_dims());
    if (!from_origin) from_origin.emplace(config.model);
    const std::size_t n_bytes = bytes_of(n_points * x.n_features);
    const View points{given.device == device ? rounded.with_room_for(n_bytes, given)
                                             : rounded_on_host.with_room_for(n_bytes),
                      DType::Float32, n_points, x.n_features};
    const Call call{.device = given.device, .stream = given.stream, .n_threads = given.n_threads};
    from_origin->subtraction.forward(std::exchange(x, points), {}, points, call);
    return from_origin->model;
  }

  void evaluate(const Model& model, const Request& request, const Call& call) {
    run(model, request, call,
        [&](std::size_t n_bytes) { return workspace.with_room_for(n_bytes, call); });
  }

  void round_params(const Call& call) {
    cuda::StreamLauncher launcher(device, call.stream);
    cuda::CudaTraining(launcher).round_params(
        state.params(), with_room_outside_capture(half_params, 2 * n_params, call), n_params);
  }

  Params params_for(std::int64_t n_points, const Call& call) {
    const bool reads_half = device != cpu_device && options.network_dtype == DType::Float16 &&
                            n_params <= max_half_params_per_point * n_points;
    if (reads_half && !is_half_copy_current) round_params(call);
    // A graph either counts on the copy or lets it go stale, whatever steps come between replays.
    if (!captured_steps.may_be_alive()) is_half_copy_current = reads_half;
    if (reads_half) return {half_params.data(), DType::Float16, n_params};
    return {state.params(), DType::Float32, n_params};
  }

  /// Also adds to the `max_partial_sums` terms of the loss.
  void add_gradient(const Batch& batch, float* into, float* terms, const Call& given,
                    std::vector<PostponedScatter>* postponed = nullptr) {
    const std::int64_t n_points = batch.x.n_points, n_outputs = config.model.n_output_dims();
    if (n_points <= 0) refuse("x", "at least one point", "none");
    const Call call = own(given);
    std::array<ConstView, 3> views = {batch.x, batch.target, batch.pdf.value_or(ConstView{})};
    const Model& model = prepare(views[0], given);
    check_float32("target", batch.target, n_points, n_outputs);
    if (batch.pdf) check_float32("pdf", *batch.pdf, n_points, n_outputs);
    if (given.device != device) uploader.upload(views, call.stream);
    const auto& [x, target, pdf] = views;

    const bool is_curious = n_batches++ % steps_per_look == 0 && !is_being_captured(call);
    Params values = params_for(n_points, call);
    values.gradient = into;
    values.mode = GradientMode::Accumulate;
    evaluate(model,
             {.operation = Operation::Backward,
              .x = x,
              .params = values,
              .dy = target,
              .loss = OwnLoss{config.loss.kind(), pdf, weight_of_term(target), terms},
              .postponed = postponed,
              .order = skip_notice.order_hint(is_curious)},
             call);
  }

  void apply_gradient(float* from, std::span<const float> loss_terms, float* terms_to_clear,
                      float* loss, bool is_captured, TrainingBackend& backend) {
    // Whatever is not finite in the inputs, the targets or the network's passes reaches the loss
    // or the network's own gradient, so the tables' much larger one needs no pass of its own.
    config.optimizer.step({.params = state.params(),
                           .gradient = from,
                           .state = state.of_optimizer(),
                           .counters = state.counters(),
                           .scratch = scratch(),
                           .notice = skip_notice.address(),
                           .n_checked = n_network_params(config.model),
                           .loss_terms = loss_terms,
                           .terms_to_clear = terms_to_clear,
                           .losses = {sums.data(), loss},
                           .clears_gradient = true,
                           .half_params = is_half_copy_current ? half_params.data() : nullptr,
                           .is_captured = is_captured,
                           .interleaves_moments = state.interleaves_moments()},
                          backend);
  }

  void step(const Batch& batch, const Call& given, float* loss) {
    const Call call = own(given);
    const bool is_captured = join_graph_with_step(given), is_on_gpu = device != cpu_device;
    // Every step leaves these three clear, even if it throws, since the next may be a graph's
    // replay.
    const std::size_t n_bytes =
        bytes_of(n_params + max_partial_sums + (is_on_gpu ? cuda::TableStep::n_counts : 0));
    const bool is_first = gradient.size() == 0;
    float* const values = with_room_outside_capture(gradient, n_bytes, call);
    float* const terms = values + n_params;
    auto* const bin_counts = reinterpret_cast<std::uint32_t*>(terms + max_partial_sums);
    if (is_first) clear_bytes(values, n_bytes, call);

    const auto apply = [&](TrainingBackend& backend) {
      apply_gradient(values, {terms, max_partial_sums}, terms, loss, is_captured, backend);
    };
    try {
      std::vector<PostponedScatter> scatters;
      add_gradient(batch, values, terms, given, is_on_gpu ? &scatters : nullptr);
      if (scatters.empty()) return with_training_backend(call, apply);
      cuda::StreamLauncher launcher(device, call.stream);
      cuda::TableStep backend(launcher, std::move(scatters), bin_counts,
                              [&](std::size_t size) { return bins.with_room_for(size, call); });
      apply(backend);
    } catch (...) {
      if (!is_captured) clear_bytes(values, n_bytes, call);
      throw;
    }
  }

  float* scratch() const { return sums.data() + Loss::n_sums; }

  template <class T>
  std::vector<T> download(const void* from, std::size_t size, const Call& call) {
    std::vector<T> values(size);
    copy_bytes(values.data(), from, size * sizeof(T), own(call));
    wait_for(own(call));
    skip_notice.warn();
    return values;
  }

  std::vector<std::uint32_t> read_counters(const Call& call) {
    return download<std::uint32_t>(state.counters(), config.optimizer.n_counters(), call);
  }
};

Trainer::Trainer(std::int64_t n_input_dims, std::int64_t n_output_dims, std::string_view json,
                 const TrainerOptions& options) {
  TrainerConfig config = TrainerConfig::read(n_input_dims, n_output_dims, json, options.strict);
  if (options.network_dtype == DType::Float64) {
    refuse("network_dtype", "float16, bfloat16 or float32", "float64");
  }
  if (options.device != cpu_device) cuda::release_after_graphs();
  run_ = std::make_shared<Run>(std::move(config), options);
  std::vector<float> initial(run_->n_params);
  model().init_params(initial, scrambled(options.seed));
  write("params", std::as_bytes(std::span(initial)));
}

Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;

Trainer::~Trainer() {
  // A graph that has ended may still hold this run's memory.
  if (run_ && run_->device != cpu_device) cuda::release_after_graphs();
}

const Model& Trainer::model() const { return run_->config.model; }
const TrainerOptions& Trainer::options() const { return run_->options; }
const std::vector<Diagnostic>& Trainer::warnings() const { return run_->config.warnings; }

void Trainer::step(const Batch& batch, const Call& call, float* loss) {
  run_->step(batch, call, loss);
  check_progress();
}

void Trainer::add_gradient(const Batch& batch, float* gradient, float* loss, const Call& call) {
  check_address("loss", loss, DType::Float32);
  run_->join_graph_with_step(call);
  with_training_backend(run_->own(call), [&](TrainingBackend& backend) {
    float* const terms = run_->sums.data() + 1;
    clear_bytes(terms, bytes_of(max_partial_sums), run_->own(call));
    run_->add_gradient(batch, gradient, terms, call);
    backend.sum(terms, max_partial_sums, loss);
  });
}

void Trainer::apply_gradient(float* gradient, const float* loss, const Call& call) {
  check_address("gradient", gradient, DType::Float32);
  check_address("loss", loss, DType::Float32);
  const bool is_captured = run_->join_graph_with_step(call);
  with_training_backend(run_->own(call), [&](TrainingBackend& backend) {
    run_->apply_gradient(gradient, {loss, 1}, nullptr, nullptr, is_captured, backend);
  });
  check_progress();
}

void Trainer::check_progress() {
  if (run_->skip_notice.has_stalled()) throw std::runtime_error(SkipNotice::stall_message());
}

void Trainer::predict(ConstView x, View y, const Call& call) {
  check_progress();
  const Call own = run_->join_graph(call);
  const Model& model = run_->prepare(x, call);
  check_float32("y", y, x.n_points, model.n_output_dims());
  const Params params{run_->state.inference_params(own), DType::Float32, run_->n_params};
  if (call.device == own.device) return run_->evaluate(model, forward_request(x, params, y), own);

  for (std::int64_t first = 0; first < x.n_points; first += points_per_prediction) {
    const std::int64_t count = std::min(points_per_prediction, x.n_points - first);
    ConstView inputs = rows(x, first, count);
    run_->uploader.upload({&inputs, 1}, own.stream);
    const View outputs = dense(run_->outputs, DType::Float32, count, y.n_features);
    run_->evaluate(model, forward_request(inputs, params, outputs), own);
    const auto values = run_->download<float>(outputs.data, count * y.n_features, own);
    copy_on_host({values.data(), DType::Float32, count, y.n_features}, rows(y, first, count));
  }
}

float Trainer::latest_loss(const Call& call) const {
  return run_->download<float>(run_->sums.data(), 1, call)[0];
}

std::uint32_t Trainer::n_steps(const Call& call) const { return run_->read_counters(call)[1]; }

std::uint32_t Trainer::n_skipped_steps(const Call& call) const {
  return run_->read_counters(call)[0];
}

std::string Trainer::hyperparams(const Call& call) const {
  return run_->config.json_with(run_->config.optimizer.decayed(run_->read_counters(call)));
}

std::string Trainer::config() const {
  return run_->config.json_with(run_->config.optimizer.canonical());
}

std::vector<Diagnostic> Trainer::update_hyperparams(std::string_view json, const Call& call) {
  Optimizer changed = run_->config.optimizer_after(json);
  const Optimizer& present = run_->config.optimizer;
  if (!present.differs_only_in_rates(changed) && run_->captured_steps.any_alive()) {
    throw std::runtime_error(Optimizer::captured_settings_message);
  }
  if (run_->was_ever_captured) changed.send_rates(1, run_->scratch(), run_->own(call));
  run_->config.optimizer = std::move(changed);
  return {};
}

std::vector<StateArray> Trainer::state() const { return run_->state.arrays(); }

const void* Trainer::data(std::string_view name, const Call& call) {
  return run_->state.data(name, run_->join_graph(call));
}

void Trainer::read(std::string_view name, std::span<std::byte> values, const Call& call) {
  run_->state.check_size(name == "inference_params" ? "params" : name, values.size());
  read_part(name, 0, values, call);
}

void Trainer::read_part(std::string_view name, std::uint64_t first, std::span<std::byte> values,
                        const Call& call) {
  const Call own = run_->join_graph(call);
  run_->state.read(name, first, values, own);
  if (call.device == cpu_device) wait_for(own);
  run_->skip_notice.warn();
}

void Trainer::write(std::string_view name, std::span<const std::byte> values, const Call& call) {
  const Call own = run_->own(call);
  run_->join_graph_with_step(call);
  run_->state.write(name, values, own);
  if (name == "params") {
    run_->state.spread_params(own);
    if (run_->is_half_copy_current) run_->round_params(own);
  }
  if (call.device == cpu_device) wait_for(own);
}

}  // namespace tinyenc
