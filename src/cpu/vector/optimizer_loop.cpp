#include "cpu/loops.h"
#include "cpu/vector/simd.h"

namespace tinyenc::cpu::TINYENC_CPU_PATH {
namespace {

template <class Number>
struct Lanes {
  using Real = Number;
  static constexpr int count = sizeof(Real) / sizeof(float);

  static TINYENC_FN Real load(const float* from) { return TINYENC_CPU_PATH::load<Real>(from); }
  static TINYENC_FN void store(float* to, Real value) { TINYENC_CPU_PATH::store(to, value); }
  static TINYENC_FN void store_params(const math::Segment& segment, math::i64 i, Real value) {
    store(segment.params + i, value);
  }
  static TINYENC_FN void set_flag(math::u32& flag) { __atomic_store_n(&flag, 1, __ATOMIC_RELAXED); }
  static TINYENC_FN bool is_zero(Real value) {
    if constexpr (count == 1) {
      return value == 0;
    } else {
      return to_bits(math::bit_cast<typename Real::Index>(value) == 0u) == (u64{1} << count) - 1;
    }
  }
};

#ifndef TINYENC_FLOAT64
/// These take half the instructions of the general ones.
TINYENC_FN Real absolute(Real x) {
  return math::bit_cast<Real>(math::bit_cast<Index>(x) & ~0u / 2);
}
TINYENC_FN Real clamp(Real x, float low, float high) {
  const Real raised = select(Real(low) > x, Real(low), x);
  return select(Real(high) < raised, Real(high), raised);
}

/// Two numbers side by side. Adam is one long chain of dependent operations, which leaves a
/// processor idle unless it has several such chains to work on.
template <class Half>
struct Pair {
  using Scalar = float;
  using Plain = Pair;
  using Index = math::u32;
  Half low, high;

  TINYENC_FN Pair(Half low_, Half high_) : low(low_), high(high_) {}
  TINYENC_FN Pair(float value) : low(value), high(value) {}

#define TINYENC_OPERATOR(op)                                                 \
  friend TINYENC_FN auto operator op(Pair a, Pair b) {                       \
    return Pair<decltype(a.low op b.low)>(a.low op b.low, a.high op b.high); \
  }
  TINYENC_OPERATOR(+)
  TINYENC_OPERATOR(-)
  TINYENC_OPERATOR(*)
  TINYENC_OPERATOR(/)
  TINYENC_OPERATOR(<)
  TINYENC_OPERATOR(>)
#undef TINYENC_OPERATOR

  friend TINYENC_FN Pair operator-(Pair a) { return {-a.low, -a.high}; }
  friend TINYENC_FN Pair sqrt(Pair a) { return {sqrt(a.low), sqrt(a.high)}; }
  friend TINYENC_FN Pair fma(Pair a, Pair b, Pair c) {
    return {fma(a.low, b.low, c.low), fma(a.high, b.high, c.high)};
  }
  friend TINYENC_FN Pair absolute(Pair a) { return {absolute(a.low), absolute(a.high)}; }
  friend TINYENC_FN Pair clamp(Pair a, float least, float most) {
    return {clamp(a.low, least, most), clamp(a.high, least, most)};
  }
  template <class Masks>
  friend TINYENC_FN Pair select(Masks mask, Pair a, Pair b) {
    return {select(mask.low, a.low, b.low), select(mask.high, a.high, b.high)};
  }
};

template <class Half>
struct Lanes<Pair<Half>> : Lanes<Half> {
  using Real = Pair<Half>;
  using Each = Lanes<Half>;
  static constexpr int count = 2 * Each::count;

  static TINYENC_FN Real load(const float* from) {
    return {Each::load(from), Each::load(from + Each::count)};
  }
  static TINYENC_FN void store(float* to, Real value) {
    Each::store(to, value.low);
    Each::store(to + Each::count, value.high);
  }
  static TINYENC_FN void store_params(const math::Segment& segment, math::i64 i, Real value) {
    store(segment.params + i, value);
  }
  static TINYENC_FN bool is_zero(Real value) {
    return Each::is_zero(value.low) && Each::is_zero(value.high);
  }
};
#endif

template <class Number>
TINYENC_FN void update_each(const math::Segment& segment, const math::RuleSettings& settings,
                            Range range) {
  for (std::int64_t i = range.begin; i < range.end; i += Lanes<Number>::count) {
    math::update<Lanes<Number>, math::RunTimeStack>(segment, settings, i);
  }
}

}  // namespace

void update_params(const math::Segment& whole, const math::RuleSettings& given, Range range) {
  // No store can change a copy.
  const math::Segment segment = whole;
  const math::RuleSettings settings = given;
#ifndef TINYENC_FLOAT64
  using Four = Lanes<Pair<Pair<Real>>>;
  for (; range.begin + Four::count <= range.end; range.begin += Four::count) {
    // Where few rows were touched, it is better to leave the others' state out of the cache.
    const auto [low, high] = Four::load(segment.gradient + range.begin);
    const int n_idle = Lanes<Real>::is_zero(low.low) + Lanes<Real>::is_zero(low.high) +
                       Lanes<Real>::is_zero(high.low) + Lanes<Real>::is_zero(high.high);
    if (n_idle <= 1 || !settings.skips_zero_gradient) {
      math::update<Four, math::RunTimeStack>(segment, settings, range.begin);
    } else if (n_idle < 4 || segment.n_wrappers > 0) {
      update_each<Real>(segment, settings, {range.begin, range.begin + Four::count});
    }
  }
#endif
  update_each<float>(segment, settings, range);
}

}  // namespace tinyenc::cpu::TINYENC_CPU_PATH
