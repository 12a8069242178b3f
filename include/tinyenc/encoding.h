// An input encoding, and the calls that it shares with a whole model.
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
struct NetworkDescription;

/// One level of a Grid or a Permuto: a table with `rows` rows of `n_features` parameters.
struct Level {
  /// What the inputs are multiplied by at this level. Where the axes differ, it is the largest.
  float scale = 0;
  /// The number of vertices along the longest axis. It is 0 for a Permuto, whose lattice has no
  /// bounds.
  std::uint32_t resolution = 0;
  /// The number of rows in the table.
  std::uint64_t rows = 0;
  /// The index of the table's first value in the flat parameters.
  std::uint64_t offset = 0;
  /// Whether a hash picks the row of a vertex, so that several vertices may share one.
  bool hashed = false;
  /// The number of values in a row, and of outputs that this level gives.
  int n_features = 0;
  /// The number of coordinates that this level reads.
  int n_input_dims = 0;
  /// The number of vertices along each axis. It is empty for a Permuto.
  std::vector<std::uint32_t> resolutions = {};
};

/// A direction to differentiate along. A part that is left out is zero.
struct Direction {
  /// The change of the inputs, with their shape and type.
  std::optional<ConstView> x = {};
  /// The change of the parameters, with their size and type.
  const void* params = nullptr;
  /// The change of `dy`, with its shape. Only `double_backward` reads it.
  std::optional<ConstView> dy = {};
};

/// Names the method that `workspace_size` is asked about.
enum class Operation { Forward, Jvp, Backward, DoubleBackward };

/// An `Encoding` or a `Model`: a function of points and parameters. It is immutable and owns no
/// array, so it is cheap to copy, and safe to share between threads and streams.
///
/// The inputs `x` are [points, n_input_dims], and the outputs `y` are [points, n_output_dims]. A
/// call computes in the type of `x`, which is float32 or float64, and the gradients of the inputs
/// and of the parameters have that type too. The outputs, their gradient `dy` and the parameters
/// may have any `DType`.
///
/// A wrong shape, type or size throws `std::invalid_argument` before anything is written. A call on
/// a GPU that cannot be used throws `CudaError`.
class AnyModel {
 public:
  /// The number of coordinates of a point.
  std::int64_t n_input_dims() const;
  /// The number of outputs for a point. An encoding's padding counts, and a last layer's does not.
  std::int64_t n_output_dims() const;
  /// The number of values in the flat parameters.
  std::uint64_t n_params() const;
  /// The canonical config as JSON: the config with its defaults filled in, its aliases resolved and
  /// its unused keys dropped. With layers, it has the sections "encoding" and "network".
  const std::string& hyperparams() const;
  /// What was doubtful in the config, such as a key that nothing read.
  const std::vector<Diagnostic>& warnings() const;
  /// The levels of every Grid and Permuto inside, in the order of their parameters.
  std::vector<Level> levels() const;
  /// The ratio of the levels that are on in a call that sets no `Call::max_level`. It is empty, so
  /// all are on, unless `with_max_level` or a checkpoint gave one.
  std::optional<double> max_level() const;

  /// The most bytes of `Call::workspace` that an operation can need. Ask with the `Call` that the
  /// operation will get. A call with a tape needs no more. An encoding alone needs none, except for
  /// a Sum or a Product, and for a deterministic gradient of the parameters on a GPU.
  std::size_t workspace_size(Operation operation, std::int64_t n_points, DType input_dtype,
                             GradientMode mode, const Call& call = {}) const;

  /// Writes the outputs at the points `x` into `y`, and fills `call.tape` if there is one.
  void forward(ConstView x, const Params& params, View y, const Call& call = {}) const;

  /// Writes the derivative of the outputs along `direction` into `tangent`, which is shaped like
  /// them. This is the Jacobian-vector product of forward-mode differentiation.
  void jvp(ConstView x, const Params& params, const Direction& direction, View tangent,
           const Call& call = {}) const;

  /// Computes the gradients of `sum(dy * y)`, where `dy` is the gradient of a loss with respect to
  /// the outputs. That of the inputs goes into `dx`, if it is given. That of the parameters goes
  /// into `params.gradient`, as `params.mode` says.
  void backward(ConstView x, const Params& params, ConstView dy, std::optional<View> dx,
                const Call& call = {}) const;

  /// Differentiates `backward`, as a loss on normals requires. It takes the dot product of
  /// `direction` with the results of `backward`, and writes the gradients of that number into `dx`,
  /// `params.gradient` and `ddy`, which is shaped like `dy`.
  ///
  /// If `direction.dy` is given, the results of `backward` for that gradient of the outputs are
  /// added to `dx` and `params.gradient` in the same pass.
  void double_backward(ConstView x, const Params& params, ConstView dy, const Direction& direction,
                       std::optional<View> dx, std::optional<View> ddy,
                       const Call& call = {}) const;

 protected:
  friend struct EncodingDescription;
  friend struct NetworkDescription;
  AnyModel() = default;

  std::shared_ptr<const EncodingDescription> encoding_;
  std::shared_ptr<const NetworkDescription> network_;  ///< null if there are no layers
};

/// An input encoding alone.
class Encoding : public AnyModel {
 public:
  /// Builds the encoding that a tiny-cuda-nn config describes, such as `{"otype": "HashGrid"}`.
  /// A bad config throws `ConfigError`.
  Encoding(std::int64_t n_input_dims, std::string_view json, const ConfigOptions& options = {});

  /// What the number of outputs was asked to be a multiple of.
  std::int64_t alignment() const;
  /// Returns the same encoding with another `max_level`, which must be finite.
  Encoding with_max_level(std::optional<double> ratio) const;

  /// Fills `params`, which is `n_params()` values in CPU memory, with those that tiny-cuda-nn
  /// starts from. The first `first_draw` random numbers are skipped, as they are in a model whose
  /// network has used them.
  void init_params(std::span<float> params, std::uint64_t seed = 1337,
                   std::uint64_t first_draw = 0) const;

 private:
  friend struct EncodingDescription;
  explicit Encoding(std::shared_ptr<const EncodingDescription> description);
};

}  // namespace tinyenc
