#pragma once

#include "tinyenc/activation.h"
#include "tinyenc/encoding.h"

namespace tinyenc {

struct ModelDescription;

/// One layer of a network: activation(matrix * input + bias). The first layer's inputs and the last
/// layer's outputs are padded to a multiple of 16, and the counts here include that padding.
struct Layer {
  std::int64_t n_outputs = 0;
  std::int64_t n_inputs = 0;
  /// Where the row-major [n_outputs, n_inputs] matrix starts in the flat parameters.
  std::uint64_t matrix_offset = 0;
  /// Where the `n_outputs` values of the bias start, if there is one.
  std::optional<std::uint64_t> bias_offset = {};
  Activation activation = Activation::None;
};

/// The type and the width of `Call::tape`, which is a dense [points, width] array that starts at a
/// multiple of 16 bytes. A width of 0 means that nothing is worth keeping.
struct TapeLayout {
  DType dtype = DType::Float32;
  std::int64_t width = 0;
};

/// An encoding and then a list of layers, which may be empty. Like an `Encoding` it is immutable,
/// cheap to copy and safe to share, and its four operations follow the same rules.
///
/// The flat parameters are the matrices, then the biases, then the encoding's tables.
class Model {
 public:
  /// `json` is a whole config, with the sections "encoding" and "network". An "encoding" of null
  /// gives a bare network. Throws `ConfigError`; `strict` makes warnings errors.
  Model(std::int64_t n_input_dims, std::int64_t n_output_dims, std::string_view json,
        bool strict = false);
  /// The encoding alone, with no layers.
  explicit Model(Encoding encoding);

  std::int64_t n_input_dims() const;
  std::int64_t n_output_dims() const;
  std::uint64_t n_params() const;
  /// The canonical config, as JSON. With no layers it is the encoding's.
  const std::string& hyperparams() const;
  const std::vector<Diagnostic>& warnings() const;
  /// The encoding, padded as the first layer reads it.
  const Encoding& encoding() const;
  const std::vector<Layer>& layers() const;
  /// The levels of every table inside, with their offsets into the model's parameters.
  std::vector<Level> levels() const;

  /// Fills host memory with the values that tiny-cuda-nn's PyTorch modules start from.
  void init_params(std::span<float> params, std::uint64_t seed = 1337) const;

  /// This depends on the call's device and `network_dtype`.
  TapeLayout tape_layout(DType input_dtype, const Call& call = {}) const;

  /// The most bytes of `Call::workspace` that an operation can need. A call with a tape needs less.
  std::size_t workspace_size(Operation operation, std::int64_t n_points, DType input_dtype,
                             GradientMode mode, const Call& call = {}) const;

  void forward(ConstView x, const Params& params, View y, const Call& call = {}) const;
  void jvp(ConstView x, const Params& params, const Direction& direction, View tangent,
           const Call& call = {}) const;
  void backward(ConstView x, const Params& params, ConstView dy, std::optional<View> dx,
                const Call& call = {}) const;
  void double_backward(ConstView x, const Params& params, ConstView dy, const Direction& direction,
                       std::optional<View> dx, std::optional<View> ddy,
                       const Call& call = {}) const;

 private:
  friend struct ModelDescription;
  explicit Model(std::shared_ptr<const ModelDescription> description)
      : description_(std::move(description)) {}

  std::shared_ptr<const ModelDescription> description_;
};

}  // namespace tinyenc
