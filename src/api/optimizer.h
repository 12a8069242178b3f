#pragma once

#include <array>

#include "api/training_calls.h"
#include "config/reader.h"
#include "core/optimizer_stack.h"

namespace tinyenc {

/// The flat parameters that an optimizer trains.
struct ParamsLayout {
  std::uint64_t size = 0;
  /// The sizes of the matrices, which come first. The rest belongs to tables.
  std::vector<std::uint64_t> matrices = {};
  /// The parameters of other arrays before and after these, which a Composite's entries count too.
  std::uint64_t n_before = 0, n_after = 0;
};

/// One float32 array of an optimizer's state, as `n_rows` rows of `row_size` values.
struct OptimizerArray {
  std::string name;
  std::uint64_t row_size = 0;
  std::uint64_t n_rows = 1;
  /// Each row starts as a copy of the parameters from this index on. Otherwise it starts as zeros.
  std::optional<std::uint64_t> first_param = {};
  /// Its place among Adam's three arrays, if it is one of them.
  std::optional<int> place_in_adam = {};
};

/// Parameters that are inferred with the values of a state array in their place.
struct InferenceRange {
  int array;
  std::uint64_t first_param, size;
};

/// The arrays of one step, all on the back end's device.
struct OptimizerStep {
  float* params;
  float* gradient;
  std::span<float* const> state;  ///< one for each of `Optimizer::arrays`
  std::uint32_t* counters;        ///< `Optimizer::n_counters` of them, which start at 0
  float* scratch;                 ///< `Optimizer::scratch_size` values, which start at 0 and last
  math::Notice* notice;
  /// The step is skipped unless this many leading gradients, and the loss, are finite. Any other
  /// gradient that is not finite is left out.
  std::uint64_t n_checked = 0;
  std::span<const float> loss_terms = {};
  float* terms_to_clear = nullptr;    ///< as in `math::StepStart`
  std::array<float*, 2> losses = {};  ///< the places that get the sum of those terms
  bool clears_gradient = false;
  float rate_factor = 1;
  void* half_params = nullptr;
  bool is_captured = false;          ///< by a CUDA graph, which must see later `send_rates`
  bool interleaves_moments = false;  ///< as in `math::Segment`
};

/// An immutable description of a stack of optimizers over some parameters. Its state is the
/// caller's, so a trainer, NumPy and PyTorch can each keep it in memory of their own.
class Optimizer {
 public:
  static constexpr std::size_t scratch_size =
      max_partial_sums + sizeof(math::StepMemory) / sizeof(float);

  /// Notes the config's problems in `report`. With no layout, it only checks the config.
  Optimizer(const config::Value& config, std::optional<ParamsLayout> layout,
            config::Report& report);
  /// The same optimizer with some keys changed. It fits the same state. Throws `ConfigError` for
  /// any key that would have no effect.
  Optimizer with_changes(const config::Value& changes) const;
  /// Whether a CUDA graph that has captured this optimizer can go on as `other`.
  bool differs_only_in_rates(const Optimizer& other) const;
  static constexpr const char* captured_settings_message =
      "only a learning rate can change while a CUDA graph has captured the step; delete the graph "
      "first, and capture the step again afterwards";

  const config::Value& canonical() const { return canonical_; }
  /// The canonical config with each learning rate as it has decayed by these counters.
  config::Value decayed(std::span<const std::uint32_t> counters) const;

  /// The learning rate of the first rule.
  float first_rate() const;
  /// The otype of an optimizer whose state cannot be cut up as the parameters are, or null.
  const char* unshardable_otype() const;

  /// The skipped steps, and then the `math::Counters` of each optimizer.
  std::size_t n_counters() const { return 1 + 2 * stack_.size(); }
  const std::vector<OptimizerArray>& arrays() const { return arrays_; }
  const std::vector<InferenceRange>& inference_ranges() const { return inference_ranges_; }

  void step(const OptimizerStep& step, TrainingBackend& backend) const;
  /// Gives the learning rates, times `factor`, to the steps that CUDA graphs have captured with
  /// this scratch. Replays that are queued on the call's stream already keep the old ones.
  void send_rates(float factor, float* scratch, const Call& call) const;

 private:
  /// Indices among this optimizer's own parameters.
  struct Range {
    std::uint64_t begin = 0, end = 0;
    std::uint64_t size() const { return end - begin; }
  };
  /// Where an optimizer of the stack has its parameters, and the first of its arrays.
  struct Place {
    Range range;
    int first_array;
  };
  /// Parameters that go through one pass. `group` counts Novograd's.
  struct Part {
    int node;
    Range range;
    int group = 0;
  };

  void place(int node, std::uint64_t begin, std::uint64_t end, bool is_inferred,
             config::Report& report);
  void place_entries(int node, std::uint64_t begin, std::uint64_t end, bool is_inferred,
                     config::Report& report);
  Range own_part_of(std::uint64_t begin, std::uint64_t end) const;
  int add_novograd_groups(int node, Range range);
  math::Segment segment_of(const Part& part, const OptimizerStep& step) const;

  OptimizerStack stack_;
  config::Value canonical_;
  ParamsLayout layout_;
  std::vector<std::uint64_t> matrix_bounds_ = {0};
  std::vector<Place> places_;
  std::vector<Part> parts_;
  std::vector<OptimizerArray> arrays_;
  std::vector<InferenceRange> inference_ranges_;
};

}  // namespace tinyenc
