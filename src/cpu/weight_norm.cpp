// Weight normalisation on the CPU, one row at a time and in float64.
#include "cpu/cpu_backend.h"
#include "cpu/paths.h"
#include "cpu/thread_pool.h"

namespace tinyenc::cpu {
namespace {

struct OneThread {
  int n_columns;

  void for_each(auto visit) const {
    for (int i = 0; i < n_columns; ++i) visit(i);
  }
  auto sum(auto term) const {
    decltype(term(0)) total(0.0);
    for_each([&](int i) { total = total + term(i); });
    return total;
  }
};

/// A run of values of a flat array and of its tangent, as float64.
template <bool directed>
class Values {
 public:
  using Along = math::Along<double, directed>;

  explicit Values(std::int64_t size) : size_(size), orders_((1 + directed) * size) {}

  typename Along::Number operator[](std::int64_t i) const {
    return Along::make(orders_[i], orders_[directed * size_ + i]);
  }
  void set(std::int64_t i, typename Along::Number number) {
    orders_[i] = math::primal(number);
    orders_[directed * size_ + i] = math::highest_order(number);
  }

  void read(const auto& arrays, DType dtype, std::uint64_t first) {
    copy(part_of(arrays.value, dtype, first), own(0), false);
    if (directed) copy(part_of(arrays.tangent, dtype, first), own(1), false);
  }
  void write(const WithTangent<void*>& arrays, DType dtype, std::uint64_t first) {
    copy(own(0), part_of(arrays.value, dtype, first), false);
    if (directed) copy(own(1), part_of(arrays.tangent, dtype, first), false);
  }
  void add_highest_order(void* array, DType dtype, std::uint64_t first) {
    copy(own(directed), part_of(array, dtype, first), true);
  }

 private:
  static void copy(ConstView from, View to, bool adds) {
    path_for(DType::Float64).network.copy(from, to, adds);
  }
  View own(int order) { return {orders_.data() + order * size_, DType::Float64, 1, size_}; }
  View part_of(const void* array, DType dtype, std::uint64_t first) const {
    return {offset_by(array, first, dtype), dtype, 1, size_};
  }

  std::int64_t size_;
  std::vector<double> orders_;
};

template <bool directed>
void run_layer(const WeightNormJob& job, const Layer& layer) {
  const OneThread team{int(layer.n_inputs)};
  Values<directed> v(layer.n_inputs), dw = v, result = v, gains(layer.n_outputs), biases = gains;
  const auto v_at = [&](int i) { return v[i]; };
  const auto emit = [&](int i, auto number) { result.set(i, number); };
  gains.read(job.params, job.params_dtype, *layer.gain_offset);
  for (std::int64_t row = 0; row < layer.n_outputs; ++row) {
    const std::uint64_t first = layer.matrix_offset + row * layer.n_inputs;
    v.read(job.params, job.params_dtype, first);
    if (job.gradient) {
      dw.read(job.weights, job.real, first);
      gains.set(row,
                math::pull_back_row(team, v_at, gains[row], [&](int i) { return dw[i]; }, emit));
      result.add_highest_order(job.gradient, job.real, first);
    } else {
      math::normalise_row(team, v_at, gains[row], emit);
      result.write(job.weights, job.real, first);
    }
    interruption_point(layer.n_inputs);
  }
  if (job.gradient) gains.add_highest_order(job.gradient, job.real, *layer.gain_offset);

  if (!layer.bias_offset) return;
  if (job.gradient) {
    biases.read(job.weights, job.real, *layer.bias_offset);
    biases.add_highest_order(job.gradient, job.real, *layer.bias_offset);
  } else {
    biases.read(job.params, job.params_dtype, *layer.bias_offset);
    biases.write(job.weights, job.real, *layer.bias_offset);
  }
}

}  // namespace

void CpuBackend::run_weight_norm(const WeightNormJob& job) {
  const Network& network = job.network;
  parallel_for(network.n_layers(), network.n_params > 1 << 15 ? n_threads_ : 1, [&](int l) {
    (job.params.tangent ? run_layer<true> : run_layer<false>)(job, network.layers[l]);
  });
}

}  // namespace tinyenc::cpu
