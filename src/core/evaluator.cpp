#include "core/evaluator.h"

#include <cmath>

#include "core/encoding_evaluator.h"
#include "core/weights.h"

namespace tinyenc {
namespace {

/// Does no work, while the scratch that a call would take is measured.
class MeasuringBackend final : public Backend {
 public:
  explicit MeasuringBackend(Backend& real) : real_(real) {}

 private:
  void clear(void*, std::size_t) override {}
  void gather(const TableLeaf&, int, const Operands&, View) override {}
  void scatter(const TableLeaf&, int, const Operands&, ConstView, void*, void*) override {}
  void input_gradient(const TableLeaf&, int, const Operands&, ConstView, View) override {}
  void evaluate(std::span<const FixedLeaf>, const Operands&, View) override {}
  void input_gradient(std::span<const FixedLeaf>, const Operands&, ConstView, View) override {}
  void reduce(const Parts&, View) override {}
  const void* sort_points(const TableLeaf& leaf, const Operands& operands,
                          Scratch& scratch) override {
    return real_.sort_points(leaf, operands, scratch);
  }
  TapeLayout kept_layout(const Network& network, DType real, DType asked) const override {
    return real_.kept_layout(network, real, asked);
  }
  bool fuses(const NetworkJob& job) const override { return real_.fuses(job); }
  void run_network(const NetworkJob& job, Scratch& scratch) override {
    real_.run_network(job, scratch);
  }
  void run_weight_norm(const WeightNormJob&) override {}

  Backend& real_;
};

bool has_tables(const Plan& plan) {
  return !plan.tables.empty() || std::ranges::any_of(plan.reductions, [](const Reduction& each) {
    return std::ranges::any_of(each.parts, has_tables);
  });
}

/// Encodings without parameters are cheaper to evaluate again than to keep.
std::int64_t taped_features(const Plan& plan, const Network& network) {
  return has_tables(plan) ? network.n_features() : 0;
}

/// A large batch goes through a network in chunks, which bounds the scratch near 2 GiB.
std::int64_t chunk_size(const Network& network, const Request& request, DType dtype) {
  std::int64_t n_values = 4 * network.n_features();
  for (const Layer& layer : network.layers) n_values += 2 * layer.n_outputs;
  const std::int64_t point_bytes = n_values * size_of(dtype) * (request.is_directed() ? 2 : 1);
  return std::clamp<std::int64_t>((std::int64_t{1} << 31) / point_bytes, 256, 1 << 21) / 256 * 256;
}

/// The power of two by which the outputs' units enlarge the gradient that enters the network. A
/// float16 network divides it out, and so works as it would on data of about the size 1.
float gradient_size(const Network& network, const std::optional<OwnLoss>& loss) {
  double largest = 0;
  for (const auto& [scale, offset] : network.output_units) {
    const auto slope = [&](float size, float start) {
      const float prediction = start + size;
      return math::loss_term(loss->kind, prediction, start + size / 2, 1.f, prediction).slope;
    };
    const double of_loss = loss ? slope(std::abs(scale), std::abs(offset)) / slope(1, 0) : 1;
    largest = std::max(largest, std::abs(scale * of_loss));
  }
  return std::isnormal(largest) ? math::power_of_two(std::clamp(std::ilogb(largest), -40, 40)) : 1;
}

/// The request as the encoding sees it, whose parameters follow the network's.
Request for_encoding(Request request, const Network& network) {
  Params& params = request.params;
  params.size -= network.n_params;
  params.values = offset_by(params.values, network.n_params, params.dtype);
  params.gradient = offset_by(params.gradient, network.n_params, request.x.dtype);
  if (params.size == 0) params.mode = GradientMode::Ignore;
  request.direction.params = offset_by(request.direction.params, network.n_params, params.dtype);
  return request;
}

class ModelEvaluator {
 public:
  ModelEvaluator(const AnyModel& model, const Call& call, Backend& backend, Scratch& scratch)
      : plan_(EncodingDescription::of(model).plan),
        network_(NetworkDescription::of(model)),
        call_(call),
        backend_(backend),
        scratch_(scratch) {}

  void run(const Request& request) {
    const Params& params = request.params;
    const std::int64_t n_points = request.x.n_points;
    if (params.mode == GradientMode::Overwrite && params.size > 0) {
      backend_.clear(params.gradient, params.size * size_of(request.x.dtype));
    }
    if (n_points == 0 || !(request.y || request.wants_gradients())) return;
    if (network_.layers.empty()) return run_encoding(request);

    dtype_ = backend_.kept_layout(network_, request.x.dtype, call_.network_dtype).dtype;
    const Weights weights(network_, request, backend_, scratch_);
    const std::int64_t size = chunk_size(network_, request, dtype_);
    for (std::int64_t first = 0; first < n_points; first += size) {
      // The whole chunks all take the same scratch.
      if (scratch_.is_measuring() && first > 0) first = (n_points - 1) / size * size;
      const std::int64_t count = std::min(size, n_points - first);
      Request chunk = rows(request, first, count);
      if (count < n_points) chunk.postponed = nullptr;  // The next chunk takes this one's scratch.
      run_chunk(chunk, weights, rows(call_.tape, first, count));
    }
    weights.finish();
  }

 private:
  static Order order_of(const Request& request) {
    return request.is_directed() ? Order::Tangent : Order::Value;
  }

  void run_encoding(const Request& request) {
    EncodingEvaluator encoding(request, call_, backend_, scratch_);
    if (request.y) encoding.outputs(plan_, order_of(request), *request.y);
    if (request.dx) encoding.clear(*request.dx);
    if (request.wants_gradients()) {
      encoding.gradients(plan_, order_of(request), request.dy,
                         request.direction.dy.value_or(ConstView{}));
    }
  }

  void run_chunk(const Request& request, const Weights& weights, View tape) {
    const Scratch::Scope scope(scratch_);
    const Request inner = for_encoding(request, network_);
    EncodingEvaluator encoding(inner, call_, backend_, scratch_);
    const std::int64_t n_taped = taped_features(plan_, network_);
    const View taped = n_taped > 0 ? columns(tape, 0, n_taped) : View{};

    NetworkJob job = job_of(request, weights);
    if (tape.n_features > n_taped && !request.is_directed()) {
      job.kept = columns(tape, n_taped, tape.n_features - n_taped);
    }
    // A table's gradient is a pass of its own, so only its forward pass can be fused.
    if (!request.is_directed() && plan_.reductions.empty() && !(job.is_backward() && n_taped > 0)) {
      const int n_levels = plan_.tables.empty() ? 0 : encoding.n_active_levels(plan_.tables[0]);
      job.fused = {&plan_, encoding.operands(false), n_levels, taped, request.dx.value_or(View{})};
      if (backend_.fuses(job)) return backend_.run_network(job, scratch_);
      job.fused = {};
    }

    if (!plan_.tables.empty()) encoding.sort_points_for(plan_.tables[0]);
    const auto take = [&] { return scratch_.take(job.real, job.n_points, network_.n_features()); };
    if (inner.wants_gradients()) {
      job.dfeatures = {take(), request.is_directed() ? take() : View{}};
    }
    {
      const Scratch::Scope until_backward_ends(scratch_);
      const auto encode = [&](Order order, View into) {
        encoding.outputs(plan_, order, into);
        return into;
      };
      const bool is_on_tape = taped.data && request.operation != Operation::Forward;
      job.features.value =
          is_on_tape ? taped
                     : encode(Order::Value, taped.data ? taped : take_features(job.n_points));
      if (request.is_directed()) job.features.tangent = encode(Order::Tangent, take());
      if (weights.undirected_gradient) add_undirected_gradient(job, weights.undirected_gradient);
      backend_.run_network(job, scratch_);
    }
    if (request.dx) encoding.clear(*request.dx);
    if (inner.wants_gradients()) {
      encoding.gradients(plan_, order_of(request), job.dfeatures.value, job.dfeatures.tangent);
    }
  }

  /// Float32 coordinates put the table after them half a sector of 32 bytes out of line, which
  /// slows its stores by a sixth. The whole array then moves by that much.
  View take_features(std::int64_t n_points) {
    const bool is_out_of_line =
        dtype_ == DType::Float32 && !plan_.tables.empty() && plan_.tables[0].first_output % 8 == 4;
    View features = scratch_.take(dtype_, n_points + is_out_of_line, network_.n_features());
    features.data = offset_by(features.data, is_out_of_line ? 4 : 0, dtype_);
    return rows(features, 0, n_points);
  }

  void add_undirected_gradient(NetworkJob job, void* gradient) {
    const Scratch::Scope scope(scratch_);
    job.params_direction = nullptr;
    job.features.tangent = job.dy.tangent = {};
    job.y = {};
    job.dfeatures = {};
    job.gradient = gradient;
    backend_.run_network(job, scratch_);
  }

  NetworkJob job_of(const Request& request, const Weights& weights) const {
    NetworkJob job{.network = network_,
                   .n_points = request.x.n_points,
                   .real = request.x.dtype,
                   .dtype = dtype_,
                   .loss_scale = dtype_ == DType::Float16
                                     ? call_.loss_scale / gradient_size(network_, request.loss)
                                     : 1,
                   .params = weights.values,
                   .params_direction = weights.direction,
                   .params_dtype = weights.dtype,
                   .y = request.y.value_or(View{})};
    if (request.wants_gradients()) {
      job.dy = {request.dy, request.direction.dy.value_or(ConstView{})};
      job.loss = request.loss;
      job.gradient = weights.gradient;
    }
    return job;
  }

  const Plan& plan_;
  const Network& network_;
  const Call& call_;
  Backend& backend_;
  Scratch& scratch_;
  DType dtype_ = DType::Float32;
};

}  // namespace

void evaluate(const AnyModel& model, const Request& request, const Call& call, Backend& backend) {
  Scratch scratch(call.workspace.data());
  ModelEvaluator(model, call, backend, scratch).run(request);
}

std::size_t workspace_size(const AnyModel& model, const Request& request, const Call& call,
                           Backend& backend) {
  const bool has_parts = !EncodingDescription::of(model).plan.reductions.empty();
  if (NetworkDescription::of(model).layers.empty() && !has_parts && !call.deterministic) return 0;
  Call all_levels = call;
  all_levels.max_level = {};
  MeasuringBackend measuring(backend);
  Scratch scratch = Scratch::measuring();
  ModelEvaluator(model, all_levels, measuring, scratch).run(request);
  return scratch.peak();
}

TapeLayout tape_layout(const AnyModel& model, DType input_dtype, const Call& call,
                       const Backend& backend) {
  const Network& network = NetworkDescription::of(model);
  if (network.layers.empty()) return {input_dtype, 0};
  TapeLayout layout = backend.kept_layout(network, input_dtype, call.network_dtype);
  layout.width += taped_features(EncodingDescription::of(model).plan, network);
  return layout;
}

}  // namespace tinyenc
