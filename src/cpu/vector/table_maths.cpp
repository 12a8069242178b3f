#include "cpu/vector/table_maths.h"

namespace tinyenc::cpu::TINYENC_CPU_PATH {
namespace {

/// Calls visit(math, level, x, i) for the vector of points that starts at each i.
template <class Math, int D, bool directed, class Visit>
TINYENC_FN void for_each_vector(const TableJob& job, int level, int n_points,
                                const BlockCorners& corners, Visit visit) {
  static_assert(Math::max_dims <= max_table_inputs);
  using Constants = typename Math::Level;
  const auto math = load<Math>(static_cast<const char*>(job.settings));
  const auto constants =
      load<Constants>(static_cast<const char*>(job.level_constants) + level * sizeof(Constants));
  for (int i = 0; i < n_points; i += n_lanes) {
    Number<directed> x[D ? D : Math::max_dims];
    for (int k = 0; k < (D ? D : math.n_dims); ++k) x[k] = corners.inputs.number<directed>(k, i);
    visit(math, constants, x, i);
  }
}

template <class Math, int D, bool directed>
struct FindCorners {
  static void run(const TableJob& job, int level, int n_points, BlockCorners& corners) {
    for_each_vector<Math, D, directed>(
        job, level, n_points, corners,
        [&](const Math& math, const auto& constants, const auto* x, int i) TINYENC_LAMBDA {
          math.template corners<D>(
              constants, x, math::AllCorners{},
              [&](int corner, Index row, Number<directed> weight) TINYENC_LAMBDA {
                store(corners.rows[corner].at + i, row);
                store(corners.weights[corner].at + i, math::highest_order(weight));
                if constexpr (directed) store(corners.plain_weights[corner].at + i, weight.value);
              });
        });
  }
};

template <class Math, int D, bool directed>
struct PullBack {
  static void run(const TableJob& job, int level, int n_points, BlockCorners& corners) {
    if constexpr (!directed || Math::is_curved) {
      for_each_vector<Math, D, directed>(
          job, level, n_points, corners,
          [&](const Math& math, const auto& constants, const auto* x, int i) TINYENC_LAMBDA {
            const int n = D ? D : math.n_dims;
            Number<directed> dx[D ? D : Math::max_dims];
            for (int k = 0; k < n; ++k) dx[k] = Number<directed>(Real(Scalar(0)));
            const auto value_of = [&](int corner, Index) TINYENC_LAMBDA {
              return load<Real>(corners.weights[corner].at + i);
            };
            math.template pull_back<D>(constants, x, math::AllCorners{}, value_of, dx);
            for (int k = 0; k < n; ++k) store(corners.dx[k].at + i, math::highest_order(dx[k]));
          });
    } else {
      for (int k = 0; k < job.n_inputs; ++k) corners.dx[k] = {};
    }
  }
};

/// Picks a copy of a stage that is compiled for exactly `n_inputs`, or else the general one. Each
/// copy lengthens the build. So 3-D has them all, and other counts only those without dual numbers
/// on a fast path.
template <template <class, int, bool> class Kind, class Math, bool directed, int D = 1>
Stage choose_shape(int n_inputs) {
  if constexpr (D > Math::max_dims || n_lanes == 1) {
    return Kind<Math, 0, directed>::run;
  } else {
    if constexpr (Math::is_tuned_for(D) && (D == 3 || (!directed && is_fast_path))) {
      if (n_inputs == D) return Kind<Math, D, directed>::run;
    }
    return choose_shape<Kind, Math, directed, D + 1>(n_inputs);
  }
}

template <template <class, int, bool> class Kind>
Stage choose(const TableJob& job, bool directed) {
#define TINYENC_CHOOSE(Name)                                               \
  if (job.math == MathId::Name) {                                          \
    return directed ? choose_shape<Kind, math::Name, true>(job.n_inputs)   \
                    : choose_shape<Kind, math::Name, false>(job.n_inputs); \
  }
  TINYENC_TABLE_MATHS(TINYENC_CHOOSE)
#undef TINYENC_CHOOSE
  return nullptr;
}

}  // namespace

Stage corners_stage(const TableJob& job, bool directed) {
  return choose<FindCorners>(job, directed);
}
Stage pull_back_stage(const TableJob& job, bool directed) {
  return choose<PullBack>(job, directed);
}

}  // namespace tinyenc::cpu::TINYENC_CPU_PATH
