// The values that a network starts from.
#include <cmath>
#include <numeric>

#include "api/initial_values.h"
#include "core/features.h"
#include "cpu/thread_pool.h"

namespace tinyenc {
namespace {

using Vector = std::vector<double>;

double dot(std::span<const double> a, std::span<const double> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

void add_multiple(std::span<double> to, double factor, std::span<const double> from) {
  for (std::size_t i = 0; i < to.size(); ++i) to[i] += factor * from[i];
}

double value_of(const Layer& layer, double z) {
#define TINYENC_CASE(Name, key, fallback) \
  case Activation::Name:                  \
    return math::activate<Activation::Name>(z, layer.activation_constant).value;
  switch (layer.activation) { TINYENC_ACTIVATIONS(TINYENC_CASE) }
#undef TINYENC_CASE
  return z;
}

/// The w that minimises |sum of w[i] columns[i] - target|^2 + ridge |w|^2, by conjugate gradients.
Vector least_squares(const std::vector<Vector>& columns, Vector target, double ridge) {
  constexpr int n_steps = 30;
  Vector w(columns.size()), descent = w, way = w;
  double last_size = 1;
  for (int step = 0; step < n_steps; ++step) {
    for (std::size_t i = 0; i < w.size(); ++i) descent[i] = dot(columns[i], target) - ridge * w[i];
    const double size = dot(descent, descent);
    if (!std::isnormal(size)) break;
    Vector moved(target.size());
    for (std::size_t i = 0; i < w.size(); ++i) {
      way[i] = descent[i] + size / last_size * way[i];
      add_multiple(moved, way[i], columns[i]);
    }
    const double length = dot(descent, way) / (dot(moved, moved) + ridge * dot(way, way));
    add_multiple(w, length, way);
    add_multiple(target, -length, moved);
    last_size = size;
  }
  return w;
}

class NetworkStart {
 public:
  NetworkStart(const Network& network, const Plan& plan, std::span<float> params,
               std::uint64_t seed)
      : network_(network),
        roles_(roles_of_features(plan, network.n_features())),
        params_(params),
        random_(seed) {}

  std::uint64_t run() {
    std::ranges::fill(params_, 0.f);
    for (const Layer& layer : network_.layers) {
      switch (network_.start.kind) {
        case Start::Kind::Xavier:
        case Start::Kind::PlainSine:
          as_in_tiny_cuda_nn(layer);
          break;
        case Start::Kind::Siren:
          as_siren(layer);
          break;
        case Start::Kind::Sphere:
          as_sphere(layer);
      }
    }
    if (network_.start.kind == Start::Kind::Sphere) fit_to_sphere();
    for (const Layer& layer : network_.layers) {
      for (std::int64_t i = 0; layer.gain_offset && i < layer.n_outputs; ++i) {
        const Vector v(row(layer, i).begin(), row(layer, i).end());
        params_[*layer.gain_offset + i] = float(std::sqrt(dot(v, v)));
      }
    }
    return n_draws_;
  }

 private:
  /// The number of points that a sphere is fitted to.
  static constexpr int n_points = 256;

  float draw() {
    ++n_draws_;
    return random_.next_float();
  }
  /// These two roundings give tiny-cuda-nn's bits.
  float uniform(float bound) { return draw() * (2 * bound) - bound; }
  double normal() {
    const double size = std::sqrt(-2 * std::log(1 - double(draw())));
    return size * math::sincos_pi(2 * double(draw())).cos;
  }

  std::span<float> row(const Layer& layer, std::int64_t i) const {
    return params_.subspan(layer.matrix_offset + i * layer.n_inputs, layer.n_inputs);
  }
  std::span<const FeatureRole> roles(const Layer& layer) const {
    return std::span(roles_).first(layer.n_from_encoding);
  }

  void fill(const Layer& layer, auto next) {
    for (std::int64_t i = 0; i < layer.n_outputs; ++i) {
      std::ranges::generate(row(layer, i), next);
      cpu::interruption_point(layer.n_inputs);
    }
  }
  void clear_columns(const Layer& layer, FeatureRole role) {
    for (std::int64_t i = 0; i < layer.n_outputs; ++i) {
      for (std::int64_t k = 0; k < layer.n_from_encoding; ++k) {
        if (roles_[k] == role) row(layer, i)[layer.n_from_previous + k] = 0;
      }
    }
  }

  void as_in_tiny_cuda_nn(const Layer& layer) {
    const auto n_inputs = double(layer.n_inputs);
    float bound = math::sqrt(float(6 / (n_inputs + double(layer.n_outputs))));
    if (network_.start.kind == Start::Kind::PlainSine) {
      bound = layer.n_from_previous == 0 ? float(30 / n_inputs) : math::sqrt(float(6 / n_inputs));
    }
    fill(layer, [&] { return uniform(bound); });
  }

  void as_siren(const Layer& layer) {
    const auto n = double(layer.n_inputs - std::ranges::count(roles(layer), FeatureRole::Padding));
    const double bound =
        layer.n_from_previous == 0 ? 1 / n : std::sqrt(6 / n) / network_.start.frequency;
    fill(layer, [&] { return uniform(float(bound)); });
    clear_columns(layer, FeatureRole::Padding);
    for (std::int64_t i = 0; layer.bias_offset && i < layer.n_outputs; ++i) {
      params_[*layer.bias_offset + i] = uniform(float(1 / std::sqrt(n)));
    }
  }

  /// A hidden layer keeps the length of its input. A skip's input holds that length twice.
  void as_sphere(const Layer& layer) {
    if (&layer == &network_.layers.back()) {
      as_in_tiny_cuda_nn(layer);
    } else {
      const bool is_skip = layer.n_from_previous > 0 && layer.n_from_encoding > 0;
      const double deviation = std::sqrt((is_skip ? 1 : 2) / double(layer.n_outputs));
      fill(layer, [&] { return float(deviation * normal()); });
    }
    clear_columns(layer, FeatureRole::Padding);
    clear_columns(layer, FeatureRole::Other);
  }

  /// The paper's equal weights for output 0 give the distance only in the limit of wide layers and
  /// a sharp ReLU. So they are corrected by a fit to the distances of a few random points.
  void fit_to_sphere() {
    const Start& start = network_.start;
    const double reach = std::max(3 * start.radius, 1.5);
    Vector distances(n_points);
    for (int p = 0; p < n_points; ++p) distances[p] = (p + 0.5) / n_points * reach;
    std::vector<Vector> units = last_hidden_layer(points_at(distances));

    const Layer& last = network_.layers.back();
    const double usual = std::sqrt(math::pi / double(last.n_from_previous));
    Vector means, errors = distances;
    for (Vector& unit : units) {
      means.push_back(std::accumulate(unit.begin(), unit.end(), 0.0) / n_points);
      for (double& value : unit) value -= means.back();
      add_multiple(errors, -usual, unit);
    }
    Vector weights = least_squares(units, errors, 5e-5 * n_points * reach * reach);
    for (double& weight : weights) weight += usual;

    const double sign = start.is_inside_out ? -1 : 1;
    std::ranges::fill(row(last, 0), 0.f);
    for (std::size_t i = 0; i < weights.size(); ++i) row(last, 0)[i] = float(sign * weights[i]);
    params_[*last.bias_offset] = float(sign * (reach / 2 - dot(weights, means) - start.radius));
  }

  /// The values of each feature, for points in random directions. Only coordinates have any.
  std::vector<Vector> points_at(const Vector& distances) {
    std::vector<Vector> features(roles_.size());
    Vector squares(distances.size());
    for (std::size_t k = 0; k < roles_.size(); ++k) {
      if (roles_[k] != FeatureRole::Coordinate) continue;
      for (double& square : squares) square += std::pow(features[k].emplace_back(normal()), 2);
    }
    for (Vector& feature : features) {
      for (std::size_t p = 0; p < feature.size(); ++p) {
        if (squares[p] > 0) feature[p] *= distances[p] / std::sqrt(squares[p]);
      }
    }
    return features;
  }

  /// The values of each unit. A back end would give other bits on each kind of processor.
  std::vector<Vector> last_hidden_layer(const std::vector<Vector>& features) const {
    std::vector<Vector> previous;
    for (const Layer& layer : std::span(network_.layers).first(network_.n_layers() - 1)) {
      std::vector<Vector> units(layer.width, Vector(n_points));
      cpu::parallel_for(layer.width, 0, [&](std::int64_t i) {
        for (std::int64_t k = 0; k < layer.n_inputs; ++k) {
          const Vector& input =
              k < layer.n_from_previous ? previous[k] : features[k - layer.n_from_previous];
          if (!input.empty()) add_multiple(units[i], row(layer, i)[k], input);
        }
        for (double& z : units[i]) z = value_of(layer, z);
        cpu::interruption_point(layer.n_inputs * n_points);
      });
      previous = std::move(units);
    }
    return previous;
  }

  const Network& network_;
  const std::vector<FeatureRole> roles_;
  const std::span<float> params_;
  math::Pcg32 random_;
  std::uint64_t n_draws_ = 0;
};

}  // namespace

std::uint64_t initialise_network(const Network& network, const Plan& plan, std::span<float> params,
                                 std::uint64_t seed) {
  return network.layers.empty() ? 0 : NetworkStart(network, plan, params, seed).run();
}

}  // namespace tinyenc
