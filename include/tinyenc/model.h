// A model, which is an input encoding followed by a network.
#pragma once

#include "tinyenc/activation.h"
#include "tinyenc/encoding.h"

namespace tinyenc {

/// One layer of a network, which computes `activation(matrix * input + bias)`. Its input is the
/// previous layer's outputs and then the encoding's, of which it may read only one. The encoding's
/// outputs and the last layer's are padded to a multiple of 16.
struct Layer {
  /// The number of rows of the matrix.
  std::int64_t n_outputs = 0;
  /// The number of columns of the matrix.
  std::int64_t n_inputs = 0;
  /// Where the row-major matrix starts in the flat parameters.
  std::uint64_t matrix_offset = 0;
  /// Where the `n_outputs` values of the bias start, if there is one.
  std::optional<std::uint64_t> bias_offset = {};
  /// The function that is applied to each output.
  Activation activation = Activation::None;
  /// The slope of a LeakyReLU, the frequency of a Sine or the beta of a Softplus.
  double activation_constant = 0;
  /// How many of the columns, from the first on, read the previous layer. It is 0 in the first.
  std::int64_t n_from_previous = 0;
  /// How many of the columns, up to the last, read the encoding. It is 0 if the layer does not.
  std::int64_t n_from_encoding = 0;
  /// The number of rows that are not padding.
  std::int64_t width = 0;
  /// Where the `n_outputs` gains start, if the network has "weight_norm". The layer then multiplies
  /// by each row of the stored matrix, scaled to the length of its gain.
  std::optional<std::uint64_t> gain_offset = {};
};

/// What `Call::tape` must look like: a contiguous [points, width] array, whose address is a
/// multiple of 16 bytes.
struct TapeLayout {
  /// The type of its values.
  DType dtype = DType::Float32;
  /// The number of values for each point. If it is 0, the model needs no tape.
  std::int64_t width = 0;
};

/// An encoding and then a list of layers, which may be empty.
///
/// The flat parameters are the matrices, then the biases, then the gains, then the encoding's
/// tables.
class Model : public AnyModel {
 public:
  /// Builds the model that a whole tiny-cuda-nn config describes, from its sections "encoding" and
  /// "network". An "encoding" of null gives a network alone. A bad config throws `ConfigError`, and
  /// with `strict` so does one that has warnings.
  Model(std::int64_t n_input_dims, std::int64_t n_output_dims, std::string_view json,
        bool strict = false);
  /// Makes a model of the encoding alone, with no layers.
  explicit Model(const Encoding& encoding) : AnyModel(encoding), alone_(encoding) {}

  /// The encoding, with its output padded as the first layer reads it.
  const Encoding& encoding() const { return alone_; }
  /// The layers, from the first to the last.
  const std::vector<Layer>& layers() const;
  /// Returns the same model with another `max_level`, which must be finite.
  Model with_max_level(std::optional<double> ratio) const;

  /// Fills `params`, which is `n_params()` values in CPU memory, with those that tiny-cuda-nn's
  /// PyTorch modules start from.
  void init_params(std::span<float> params, std::uint64_t seed = 1337) const;

  /// Says what `Call::tape` must look like. The answer depends on the call's `device` and
  /// `network_dtype`.
  TapeLayout tape_layout(DType input_dtype, const Call& call = {}) const;

 private:
  Encoding alone_;
};

}  // namespace tinyenc
