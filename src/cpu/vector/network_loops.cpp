// The loops of a network. A row is a point, and vectors run along its features.
#include "cpu/vector/exponential.h"
#include "cpu/vector/storage.h"

namespace tinyenc::cpu::TINYENC_CPU_PATH {
namespace {

constexpr DType own_dtype = sizeof(Scalar) == 4 ? DType::Float32 : DType::Float64;

void copy_plain_rows(const ConstView& from, const View& to, bool adds) {
  const std::int64_t width = to.n_features;
  for (std::int64_t row = 0; row < to.n_points; ++row) {
    const Scalar* source = element<Scalar>(from, row, 0);
    Scalar* target = element<Scalar>(to, row, 0);
    std::int64_t i = 0;
    for (; i + n_lanes <= width; i += n_lanes) {
      const Real value = load<Real>(source + i);
      store(target + i, adds ? load<Real>(target + i) + value : value);
    }
    for (; i < width; ++i) target[i] = adds ? target[i] + source[i] : source[i];
  }
}

template <class From, class To>
void convert(const ConstView from, const View to, bool adds) {
  for (std::int64_t column = 0; column < to.n_features; ++column) {
    for (std::int64_t row = 0; row < to.n_points; ++row) {
      const Scalar value = widen(*element<From>(from, row, column));
      To& target = *element<To>(to, row, column);
      narrow(adds ? widen(target) + value : value, target);
    }
  }
}

/// One of the two has the type computed in.
void copy(const ConstView& from, const View& to, bool adds) {
  if (to.dtype != own_dtype) {
    with_type(to.dtype, [&]<class To>(To) { convert<Scalar, To>(from, to, adds); });
  } else if (from.dtype == own_dtype && from.feature_stride == 1 && to.feature_stride == 1 &&
             to.n_features >= n_lanes) {
    copy_plain_rows(from, to, adds);
  } else {
    with_type(from.dtype, [&]<class From>(From) { convert<From, Scalar>(from, to, adds); });
  }
}

// A product is summed in tiles of c that stay in registers. A tile is at most `tile_vectors` wide.
#ifdef TINYENC_NEON
// Sixteen sums keep four pipelines busy. Each value of a needs a register too, so 24 would spill.
constexpr int tile_vectors = 4;
constexpr int rows_of_tile(int n_vectors) { return n_vectors == 4 ? 4 : 8; }
#else
// The sums take 12 of AVX2's 16 registers, and 24 of AVX-512's 32.
constexpr int tile_vectors = n_lanes == 16 ? 4 : 2;
constexpr int rows_of_tile(int) { return 6; }
#endif

template <int n_rows, int n_vectors>
TINYENC_FN void multiply_tile(const ConstView& a, const ConstView& b, const View& c,
                              std::int64_t row, std::int64_t column, bool adds) {
  const std::int64_t a_stride = a.point_stride, c_stride = c.point_stride;
  const Scalar *left = element<Scalar>(a, row, 0), *right = element<Scalar>(b, 0, column);
  Scalar* target = element<Scalar>(c, row, column);
  Real sums[n_rows][n_vectors];
#pragma GCC unroll 24
  for (int i = 0; i < n_rows * n_vectors; ++i) {
    const int r = i / n_vectors, v = i % n_vectors;
    sums[r][v] = adds ? load<Real>(target + r * c_stride + v * n_lanes) : Real(0);
  }
#pragma GCC unroll 2
  for (std::int64_t k = 0; k < a.n_features; ++k) {
    const Scalar *factors = left + k * a.feature_stride, *terms = right + k * b.point_stride;
#pragma GCC unroll 24
    for (int i = 0; i < n_rows * n_vectors; ++i) {
      const int r = i / n_vectors, v = i % n_vectors;
      sums[r][v] =
          multiply_add(Real(factors[r * a_stride]), load<Real>(terms + v * n_lanes), sums[r][v]);
    }
  }
#pragma GCC unroll 24
  for (int i = 0; i < n_rows * n_vectors; ++i) {
    const int r = i / n_vectors, v = i % n_vectors;
    store(target + r * c_stride + v * n_lanes, sums[r][v]);
  }
}

/// All rows pass by one strip of b, which stays in the first-level cache.
template <int n_vectors>
void multiply_strip(const ConstView a, const ConstView b, const View c, std::int64_t column,
                    bool adds) {
  constexpr int tile_rows = rows_of_tile(n_vectors);
  std::int64_t row = 0;
  for (; row + tile_rows <= c.n_points; row += tile_rows) {
    multiply_tile<tile_rows, n_vectors>(a, b, c, row, column, adds);
  }
  if (tile_rows > 4 && row + 4 <= c.n_points) {
    multiply_tile<4, n_vectors>(a, b, c, row, column, adds);
    row += 4;
  }
  for (; row < c.n_points; ++row) multiply_tile<1, n_vectors>(a, b, c, row, column, adds);
}

template <int n_vectors = tile_vectors>
void multiply_from(const ConstView& a, const ConstView& b, const View& c, std::int64_t column,
                   bool adds) {
  for (; column + (n_vectors - 1) * n_lanes < c.n_features; column += n_vectors * n_lanes) {
    multiply_strip<n_vectors>(a, b, c, column, adds);
  }
  if constexpr (n_vectors > 1) multiply_from<n_vectors / 2>(a, b, c, column, adds);
}

void multiply(const ConstView& a, const ConstView& b, const View& c, bool adds) {
  multiply_from(a, b, c, 0, adds);
}

/// The rows of a block and of its tangent, which has the same strides.
template <bool directed>
struct Numbers {
  Scalar *values, *tangents;
  std::int64_t stride;

  TINYENC_FN explicit Numbers(const WithTangent<View>& views)
      : values(static_cast<Scalar*>(views.value.data)),
        tangents(static_cast<Scalar*>(views.tangent.data)),
        stride(views.value.point_stride) {}

  TINYENC_FN Number<directed> get(std::int64_t row, std::int64_t column) const {
    const Real value = load<Real>(values + row * stride + column);
    return math::Along<Real, directed>::make(
        value, directed ? load<Real>(tangents + row * stride + column) : value);
  }

  TINYENC_FN void set(std::int64_t row, std::int64_t column, Number<directed> number) const {
    store(values + row * stride + column, math::primal(number));
    if (directed) store(tangents + row * stride + column, math::highest_order(number));
  }
};

template <class Visit>
TINYENC_FN void for_each_vector(const View shape, Visit visit) {
  for (std::int64_t row = 0; row < shape.n_points; ++row) {
    for (std::int64_t column = 0; column < shape.n_features; column += n_lanes) visit(row, column);
  }
}

/// Calls visit<kind, directed>() for an activation and a block.
template <class Visit>
TINYENC_FN void with_activation(Activation kind, const WithTangent<View>& block, Visit visit) {
#define TINYENC_CASE(Name, key, fallback)                                           \
  case Activation::Name:                                                            \
    return block.tangent.data ? visit.template operator()<Activation::Name, true>() \
                              : visit.template operator()<Activation::Name, false>();
  switch (kind) { TINYENC_ACTIVATIONS(TINYENC_CASE) }
#undef TINYENC_CASE
}

void activate(const Layer& layer, const WithTangent<View>& z_views,
              const WithTangent<View>& slope_views) {
  if (layer.activation == Activation::None) return;
  with_activation(layer.activation, z_views, [&]<Activation kind, bool directed>() {
    const Numbers<directed> z(z_views), slopes(slope_views);
    const double constant = layer.activation_constant;
    for_each_vector(z_views.value, [&](std::int64_t row, std::int64_t column) TINYENC_LAMBDA {
      const auto activated = math::activate<kind>(z.get(row, column), constant);
      z.set(row, column, activated.value);
      if (math::is_curved(kind) && slopes.values) slopes.set(row, column, activated.slope);
    });
  });
}

void pull_back(const Layer& layer, const WithTangent<View>& kept_views,
               const WithTangent<View>& gradient_views) {
  if (layer.activation == Activation::None) return;
  with_activation(layer.activation, gradient_views, [&]<Activation kind, bool directed>() {
    const Numbers<directed> gradient(gradient_views), kept(kept_views);
    const double constant = layer.activation_constant;
    for_each_vector(gradient_views.value, [&](auto row, auto column) TINYENC_LAMBDA {
      gradient.set(
          row, column,
          math::pull_back<kind>(gradient.get(row, column), kept.get(row, column), constant));
    });
  });
}

void rescale(const View& from, const View& scales, const View& offsets, const View& to) {
  for_each_vector(to, [&](std::int64_t row, std::int64_t column) TINYENC_LAMBDA {
    const auto at = [&](const View& view, std::int64_t own_row) TINYENC_LAMBDA {
      return load<Real>(element<Scalar>(view, own_row, column));
    };
    store(element<Scalar>(to, row, column),
          multiply_add(at(from, row), at(scales, 0), offsets.data ? at(offsets, 0) : Real(0)));
  });
}

}  // namespace

const NetworkLoops network_loops = {copy, multiply, activate, pull_back, rescale};

}  // namespace tinyenc::cpu::TINYENC_CPU_PATH
