#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tinyenc/call.h"
#include "tinyenc/config.h"
#include "tinyenc/view.h"

namespace tinyenc {

struct EncodingDescription;

/// One level of a Grid or a Permuto: `rows` rows of `n_features` parameters.
struct Level {
  float scale = 0;
  std::uint32_t resolution = 0;  ///< vertices along an axis; 0 for Permuto, which is unbounded
  std::uint64_t rows = 0;
  std::uint64_t offset = 0;  ///< the index of its first value in the flat parameters
  bool hashed = false;
  int n_features = 0;
  int n_input_dims = 0;
};

/// A direction to differentiate along. A part that is left out is zero.
struct Direction {
  std::optional<ConstView> x = {};   ///< shaped and typed like the inputs
  const void* params = nullptr;      ///< sized and typed like the parameters
  std::optional<ConstView> dy = {};  ///< shaped like dy; only `double_backward` reads it
};

enum class Operation { Forward, Jvp, Backward, DoubleBackward };

/// An immutable description of a function of inputs and parameters: cheap to copy, and safe to
/// share between threads and streams.
///
/// A call computes in the type of `x`, float32 or float64, which input gradients share. Outputs,
/// their gradients and the parameters have any type. A wrong shape, type or size throws
/// `std::invalid_argument` before anything is written.
class Encoding {
 public:
  /// Throws `ConfigError`.
  Encoding(std::int64_t n_input_dims, std::string_view json, const ConfigOptions& options = {});

  std::int64_t n_input_dims() const;
  std::int64_t n_output_dims() const;
  std::int64_t alignment() const;
  std::uint64_t n_params() const;
  /// The canonical config, as JSON.
  const std::string& hyperparams() const;
  const std::vector<Diagnostic>& warnings() const;
  /// The levels of every table inside, in the order of their parameters.
  std::vector<Level> levels() const;

  /// Fills host memory. `first_draw` skips the random numbers of whatever comes before the table.
  void init_params(std::span<float> params, std::uint64_t seed = 1337,
                   std::uint64_t first_draw = 0) const;

  /// The bytes of `Call::workspace` that an operation needs: 0, except for a Sum or a Product and
  /// for deterministic parameter gradients on a GPU.
  std::size_t workspace_size(Operation operation, std::int64_t n_points, DType input_dtype,
                             GradientMode mode, const Call& call = {}) const;

  void forward(ConstView x, const Params& params, View y, const Call& call = {}) const;

  /// The derivative of the output along `direction`.
  void jvp(ConstView x, const Params& params, const Direction& direction, View tangent,
           const Call& call = {}) const;

  /// The gradients of sum(dy * y), into `dx` and `params.gradient`.
  void backward(ConstView x, const Params& params, ConstView dy, std::optional<View> dx,
                const Call& call = {}) const;

  /// The gradients of the dot product of `direction` with the results of `backward`, into `dx`,
  /// `params.gradient` and `ddy`. With `direction.dy`, the first two also get the results of
  /// `backward` for that upstream gradient, in the same pass.
  void double_backward(ConstView x, const Params& params, ConstView dy, const Direction& direction,
                       std::optional<View> dx, std::optional<View> ddy,
                       const Call& call = {}) const;

 private:
  friend struct EncodingDescription;
  explicit Encoding(std::shared_ptr<const EncodingDescription> description)
      : description_(std::move(description)) {}

  std::shared_ptr<const EncodingDescription> description_;
};

}  // namespace tinyenc
