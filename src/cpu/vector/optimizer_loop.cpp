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
  static TINYENC_FN bool is_zero(Real value) {
    if constexpr (count == 1) {
      return value == 0;
    } else {
      return to_bits(math::bit_cast<typename Real::Index>(value) == 0u) == (u64{1} << count) - 1;
    }
  }
};

/// Returns where it stopped, which is before the end if the last values do not fill a `Number`.
template <class Number>
std::int64_t update_while_full(const math::Segment& segment, const math::RuleSettings settings,
                               Range range) {
  std::int64_t i = range.begin;
  for (; i + Lanes<Number>::count <= range.end; i += Lanes<Number>::count) {
    math::update<Lanes<Number>, math::RunTimeStack>(segment, settings, i);
  }
  return i;
}

}  // namespace

void update_params(const math::Segment& segment, const math::RuleSettings& settings, Range range) {
#ifndef TINYENC_FLOAT64
  range.begin = update_while_full<Real>(segment, settings, range);
#endif
  update_while_full<float>(segment, settings, range);
}

}  // namespace tinyenc::cpu::TINYENC_CPU_PATH
